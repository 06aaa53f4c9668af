// The canvas that shows the input, and is drawn on.

import { clamp, html } from "./dom.js";
import { picture } from "./pictures.js";

const PEN = 0.07; // of the shorter side
const SHOWN = 640; // pixels along the longer side
const SENT = 140; // at least. More would only slow the preparation

export class Pad {
  /**
   * It has the proportions of `shape`. `onStroke` gets a new stroke: a list of points
   * in 0..1, which grows before each `onMove`.
   */
  constructor(canvas, { light, shape: [height, width], onStroke, onMove }) {
    const longer = Math.max(height, width);
    const size = (side) => ({
      width: Math.round((side * width) / longer),
      height: Math.round((side * height) / longer),
    });
    this.canvas = Object.assign(canvas, size(SHOWN));
    canvas.style.setProperty("--width", width / longer);
    this.light = light;
    this.sheet = html("canvas", size(Math.max(SENT, longer)));
    this.sheet.getContext("2d", { willReadFrequently: true });
    if (!onStroke) return;

    let pointer = null;
    let stroke;
    // A pen that slips over the edge runs along it, so that none of its ink is lost.
    const place = ({ clientX, clientY }) => {
      const box = canvas.getBoundingClientRect();
      const radius = (PEN * Math.min(box.width, box.height)) / 2;
      const within = (at, side) => clamp(at, radius, side - radius) / side;
      return [within(clientX - box.left, box.width), within(clientY - box.top, box.height)];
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

  showStrokes(strokes, canvas = this.canvas, light = this.light) {
    const { width, height } = canvas;
    const pen = canvas.getContext("2d");
    [pen.fillStyle, pen.strokeStyle] = light ? ["#fff", "#000"] : ["#000", "#fff"];
    pen.lineWidth = PEN * Math.min(width, height);
    pen.lineCap = pen.lineJoin = "round";
    pen.fillRect(0, 0, width, height);
    for (const stroke of strokes) {
      pen.beginPath();
      pen.moveTo(stroke[0][0] * width - 0.01, stroke[0][1] * height); // so that a tap leaves a dot
      for (const [x, y] of stroke) pen.lineTo(x * width, y * height);
      pen.stroke();
    }
  }

  /** Without an image, the pad is bare. */
  showImage(image) {
    const source = picture(image);
    const { width: across, height: down } = this.canvas;
    const scale = Math.min(across / source.width, down / source.height);
    const [width, height] = [scale * source.width, scale * source.height];
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, across, down);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(source, (across - width) / 2, (down - height) / 2, width, height);
  }

  /** A PNG, white on black. `toBlob` would wait for the browser to be idle, which it is not under a pen. */
  file(strokes) {
    this.showStrokes(strokes, this.sheet, false);
    const bytes = atob(this.sheet.toDataURL().split(",")[1]);
    return new Blob([Uint8Array.from(bytes, (letter) => letter.charCodeAt(0))]);
  }
}
