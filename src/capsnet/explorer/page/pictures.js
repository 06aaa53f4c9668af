// Showing the server's images: {shape: [channels, height, width], data: bytes in base64}.

import { html } from "./dom.js";

/** Unless the image is RGB, this shows its first channel. */
export function paint(canvas, image) {
  if (canvas.painted === image?.data) return canvas;
  canvas.painted = image?.data;
  const [channels, height, width] = image?.shape ?? [1, 1, 1];
  Object.assign(canvas, { width, height });
  canvas.classList.toggle("coarse", Math.max(height, width) < 64);
  if (!image) return canvas;
  const bytes = atob(image.data);
  const pixels = new ImageData(width, height);
  const plane = channels === 3 ? width * height : 0;
  for (let at = 0; at < width * height; at++) {
    for (let colour = 0; colour < 3; colour++) {
      pixels.data[4 * at + colour] = bytes.charCodeAt(at + colour * plane);
    }
    pixels.data[4 * at + 3] = 255;
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

/** Paint a line, and tint equal stretches of it by their votes: orange for, and blue against. */
export function shade(canvas, image, votes) {
  canvas.painted = null;
  paint(canvas, image).painted = null;
  const [pen, step] = [canvas.getContext("2d"), canvas.width / votes.length];
  const reach = Math.max(...votes.map(Math.abs), 1e-9);
  pen.globalCompositeOperation = "multiply";
  votes.forEach((vote, at) => {
    pen.fillStyle = `rgb(${vote < 0 ? "63 169 245" : "255 157 20"} / ${Math.abs(vote) / reach})`;
    const [from, to] = [at, at + 1].map((edge) => Math.round(edge * step));
    pen.fillRect(from, 0, to - from, canvas.height);
  });
}

export const picture = (image) =>
  paint(html("canvas", { class: "picture", "aria-hidden": "true" }), image);

/** A picture above its caption. */
export function figure(name, title) {
  const canvas = html("canvas", { class: "picture", role: "img", "aria-label": title });
  const detail = html("span", { class: "quiet" });
  const caption = html("figcaption", {}, html("strong", {}, title), detail);
  const element = html("figure", { "data-name": name }, canvas, caption);
  const show = (image, text = "") => {
    element.hidden = !image;
    paint(canvas, image);
    detail.textContent = text;
  };
  return { element, canvas, show };
}
