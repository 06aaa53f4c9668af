// The square that shows the input, and is drawn on.

import { html } from "./dom.js";
import { picture } from "./pictures.js";

const PEN = 0.07; // of the side
const SENT = 140; // pixels a side, at least. More would only slow the preparation

export class Pad {
  /** `onStroke` gets a new stroke: a list of points in 0..1, which grows before each `onMove`. */
  constructor(canvas, { light, side, onStroke, onMove }) {
    this.canvas = canvas;
    [this.paper, this.ink] = light ? ["#fff", "#000"] : ["#000", "#fff"];
    this.sheet = html("canvas", { width: Math.max(SENT, side), height: Math.max(SENT, side) });
    this.sheet.getContext("2d", { willReadFrequently: true });
    if (!onStroke) return;

    let pointer = null;
    let stroke;
    const place = ({ clientX, clientY }) => {
      const box = canvas.getBoundingClientRect();
      return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    };
    canvas.classList.add("drawable");
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || pointer !== null) return; // a second finger, or a palm
      pointer = event.pointerId;
      if (event.isTrusted) canvas.setPointerCapture(pointer); // a script's pointer cannot be held
      onStroke((stroke = [place(event)]));
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerId !== pointer) return;
      const between = event.getCoalescedEvents?.() ?? [];
      stroke.push(...(between.length ? between : [event]).map(place));
      onMove();
    });
    for (const end of ["pointerup", "pointercancel", "lostpointercapture"]) {
      canvas.addEventListener(end, (event) => {
        if (event.pointerId === pointer) pointer = null;
      });
    }
  }

  showStrokes(strokes, canvas = this.canvas) {
    const pen = canvas.getContext("2d");
    pen.setTransform(canvas.width, 0, 0, canvas.height, 0, 0);
    Object.assign(pen, { fillStyle: this.paper, strokeStyle: this.ink });
    Object.assign(pen, { lineWidth: PEN, lineCap: "round", lineJoin: "round" });
    pen.fillRect(0, 0, 1, 1);
    for (const stroke of strokes) {
      pen.beginPath();
      pen.moveTo(stroke[0][0] - 1e-4, stroke[0][1]); // so that a tap leaves a dot
      for (const point of stroke) pen.lineTo(...point);
      pen.stroke();
    }
    pen.resetTransform();
  }

  showImage(image) {
    const source = picture(image);
    const side = this.canvas.width;
    const scale = side / Math.max(source.width, source.height);
    const [width, height] = [scale * source.width, scale * source.height];
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, side, side);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(source, (side - width) / 2, (side - height) / 2, width, height);
  }

  /** A PNG file. `toBlob` would wait for the browser to be idle, which it is not under a pen. */
  file(strokes) {
    this.showStrokes(strokes, this.sheet);
    const bytes = atob(this.sheet.toDataURL().split(",")[1]);
    return new Blob([Uint8Array.from(bytes, (letter) => letter.charCodeAt(0))]);
  }
}
