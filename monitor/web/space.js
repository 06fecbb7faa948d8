"use strict";
// A turnable view of a box in 3D, as plain 2D geometry: it needs no WebGL, and saves as vectors.

class Viewpoint {
  azimuth = -0.6;
  elevation = 0.35;

  /** Turn the view while `element` is dragged, calling `redraw` as it turns. */
  turnBy(element, redraw) {
    element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
    element.addEventListener("pointermove", (event) => {
      if (!element.hasPointerCapture(event.pointerId)) return;
      this.azimuth += event.movementX / 150;
      this.elevation = Math.min(Math.max(this.elevation + event.movementY / 150, 0), Math.PI / 2);
      redraw();
    });
  }

  /** A function from (x, y, z) to [right, up], which keeps the box [low, high] within ±1 however it is turned. */
  projection([low, high]) {
    const centre = low.map((value, k) => (value + high[k]) / 2);
    const radius = 0.54 * Math.hypot(...low.map((value, k) => high[k] - value)) || 1;
    const [sinA, cosA] = [Math.sin(this.azimuth), Math.cos(this.azimuth)];
    const [sinE, cosE] = [Math.sin(this.elevation), Math.cos(this.elevation)];
    return (x, y, z) => {
      [x, y, z] = [(x - centre[0]) / radius, (y - centre[1]) / radius, (z - centre[2]) / radius];
      return [x * cosA - y * sinA, z * cosE + (x * sinA + y * cosA) * sinE];
    };
  }

  /** How far right and up the box and its labels can reach in that projection, however it is turned about z. */
  reach([low, high]) {
    const [x, y, z] = low.map((value, k) => high[k] - value);
    return [Math.min((Math.hypot(x, y) + 0.3 * Math.max(x, y, z)) / (1.08 * Math.hypot(x, y, z)), 1.1), 1];
  }

  /** The grid on the floor and the two far walls as projected `lines`, and the axes' `texts` as [point, text]. */
  scaffold(box, labels) {
    const project = this.projection(box);
    const [sinA, cosA] = [Math.sin(this.azimuth), Math.cos(this.azimuth)];
    const far = [box[+(sinA > 0)][0], box[+(cosA > 0)][1], box[0][2]];
    const near = far.map((value, k) => box[0][k] + box[1][k] - value);
    const longest = Math.max(...far.map((value, k) => Math.abs(near[k] - value)));
    // Each axis is labelled along an edge that faces the viewer, and its labels are pushed outward along `away`.
    const edges = [[0, near[1], far[2]], [near[0], 0, far[2]], [near[0], far[1], 0]];
    const [lines, texts] = [[], []];
    for (const axis of [0, 1, 2]) {
      const away = axis === 0 ? 1 : 0;
      const label = (value, distance, text) => {
        const point = edges[axis].with(axis, value);
        point[away] += Math.sign(near[away] - far[away]) * distance * longest;
        texts.push([project(...point), text]);
      };
      const ticks = roundTicks(box[0][axis], box[1][axis], longest / 6);
      for (const value of [box[0][axis], ...ticks, box[1][axis]]) {
        const corner = far.with(axis, value);
        for (const along of [0, 1, 2].filter((k) => k !== axis)) {
          lines.push([project(...corner), project(...corner.with(along, near[along]))]);
        }
      }
      // A label at the foot of z would run into those of y.
      const labelled = ticks.filter((value) => axis !== 2 || value > box[0][2] + 0.06 * longest);
      labelled.forEach((value) => label(value, 0.07, `${value}`.replace("-", "−")));
      if (axis === 2) label(box[1][2] + 0.07 * longest, 0.05, labels[2]);
      else label((box[0][axis] + box[1][axis]) / 2, 0.27, labels[axis]);
    }
    return { lines, texts };
  }
}

/** The multiples between `low` and `high` of the first of 1, 2, 5, 10... that is at least `spacing`. */
function roundTicks(low, high, spacing) {
  if (!(spacing > 0)) return [];
  const power = 10 ** Math.floor(Math.log10(spacing));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((value) => value >= spacing);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => +((first + k) * step).toPrecision(10));
}
