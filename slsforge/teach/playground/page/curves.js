// The curves below the views, and the values of all seeds.

import { byId } from "./dom.js";
import { FAINT, INK, Pen, RULE } from "./pen.js";

const DASHES = [[], [7, 3], [2, 2.5], [9, 3, 2, 3]];
const RAISED = { "-": "⁻", ...[..."⁰¹²³⁴⁵⁶⁷⁸⁹"] };
const power = (exponent) =>
  exponent === 0 ? "1" : `10${[...String(exponent)].map((sign) => RAISED[sign]).join("")}`;

function roundTicks(low, high, least = 0) {
  const rough = (high - low) / 5, base = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(least, base * [1, 2, 5, 10].find((factor) => factor * base >= rough));
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

/** From numbers to shares of an axis: by logarithms, of either sign if some are negative. */
function logScale(lists) {
  let least = Infinity, most = -Infinity;
  for (const list of lists) {
    for (const number of list) {
      if (!number || !Number.isFinite(number)) continue;
      least = Math.min(least, number);
      most = Math.max(most, number);
    }
  }
  if (least > most) least = most = 1;
  const signed = least < 0;
  const bend = signed ? (x) => Math.asinh(x / 2) / Math.LN10 : (x) => Math.log10(Math.max(x, least));
  const low = Math.floor(bend(least)), high = Math.max(Math.ceil(bend(most)), low + 1);
  const words = (tick) => {
    if (!signed) return power(tick);
    return tick ? (tick < 0 ? "−" : "") + power(Math.abs(tick)) : "0";
  };
  return {
    share: (number) => (bend(number) - low) / (high - low),
    ticks: roundTicks(low, high, 1).map((tick) => [(tick - low) / (high - low), words(tick)]),
  };
}

function plainScale(most) {
  const ticks = roundTicks(0, most, 1).map((tick) => [tick / most, tick.toLocaleString("en")]);
  return { share: (number) => number / most, ticks };
}

/** Draws the grid, and gives the pixel of a pair of shares. */
function axes(pen, across, up, margin = 38) {
  const left = margin * pen.unit, right = pen.width - 18 * pen.unit;
  const top = 8 * pen.unit, bottom = pen.height - 17 * pen.unit;
  const pixel = (x, y) => [left + x * (right - left), bottom + y * (top - bottom)];
  for (const [share, words] of up) {
    pen.line([pixel(0, share), pixel(1, share)], { stroke: RULE });
    pen.text(words, [left - 4 * pen.unit, pixel(0, share)[1]], { align: "right" });
  }
  for (const [share, words] of across) {
    pen.line([pixel(share, 0), pixel(share, 1)], { stroke: RULE });
    pen.text(words, [pixel(share, 0)[0], bottom + 10 * pen.unit], { align: "center" });
  }
  return pixel;
}

function drawCurve(name, sides, now, byEvaluations) {
  const pen = new Pen(byId(name));
  const times = (evaluations) => Array.from(evaluations, (spent, index) => (byEvaluations ? spent : index));
  const own = sides.map(({ run }) => times(run.curves.evaluations));
  const shared = sides.map(({ spread }) => (spread ? times(spread.evaluations) : []));
  const across = plainScale(Math.max(1, ...[...own, ...shared].map((all) => all.at(-1) ?? 0)));
  const up = logScale(sides.flatMap(({ run, spread }) => [run.curves[name], ...(spread?.bands[name] ?? [])]));
  const pixel = axes(pen, across.ticks, up.ticks);
  const line = (xs, ys) => xs.map((x, index) => pixel(across.share(x), up.share(ys[index])));
  sides.forEach(({ spread, colour }, index) => {
    if (!spread) return;
    const [low, median, high] = spread.bands[name].map((band) => line(shared[index], band));
    const around = [...low, ...high.reverse()].filter(([, y]) => Number.isFinite(y));
    pen.line(around, { fill: colour, alpha: 0.15 });
    pen.line(median, { stroke: colour, width: 0.8 });
  });
  if (!byEvaluations) {
    const share = Math.min(1, across.share(now));
    pen.line([pixel(share, 0), pixel(share, 1)], { stroke: FAINT });
  }
  const labels = sides.map(({ run, colour, letter, place }, index) => {
    const points = line(own[index], run.curves[name]), at = points[now] ?? points.at(-1);
    pen.line(points, { stroke: colour, width: 2.2, dash: DASHES[place] });
    pen.dot(at, 3.4, { fill: colour, stroke: "#fff" });
    return { letter, x: at[0] + 6 * pen.unit, y: at[1] };
  });
  const room = 11 * pen.unit;
  labels.sort((one, other) => one.y - other.y).forEach((label, index) => {
    for (const above of labels.slice(0, index)) {
      if (Math.abs(above.x - label.x) < room) label.y = Math.max(label.y, above.y + room);
    }
    pen.text(label.letter, [label.x, label.y], { colour: INK, bold: true });
  });
}

function drawSeeds(sides) {
  const pen = new Pen(byId("seeds"));
  const own = sides.map(({ run, now }) => run.curves.value[now]);
  const all = sides.map((side) => side.ofAllSeeds("values")), scale = logScale([own, ...all]);
  const row = (index) => 1 - (index + 0.5) / sides.length;
  const pixel = axes(pen, scale.ticks, sides.map(({ letter }, index) => [row(index), letter]), 20);
  const share = (value) => Math.max(0, Math.min(1, scale.share(value)));
  sides.forEach(({ colour }, index) => {
    all[index].forEach((value, seed, { length }) => {
      const height = row(index) + (0.7 * (seed / length - 0.5)) / sides.length;
      pen.dot(pixel(share(value), height), 1.9, { fill: colour, alpha: 0.6 });
    });
    pen.dot(pixel(share(own[index]), row(index)), 4.5, { stroke: INK, width: 1.8 });
  });
}

export function drawCurves(everySide, now) {
  const sides = everySide.filter(({ run }) => run), byEvaluations = byId("across").value === "evaluations";
  for (const name of ["value", "size", "ratio"]) drawCurve(name, sides, now, byEvaluations);
  drawSeeds(sides);
}
