// The page: the scene, the sides and the clock.

import { ask } from "./ask.js";
import { drawCurves } from "./curves.js";
import { byId, element, say } from "./dom.js";
import { drawLegend } from "./field.js";
import { Side } from "./side.js";

const catalog = await ask("catalog");
say(byId("trouble"), catalog.error);
if (catalog.error) throw new Error(catalog.error);
const fields = byId("scene").elements;
const OPENING = {
  scene: { ...catalog.figure.scene, generations: 150 },
  sides: [{ recipe: "ml-eda" }, { recipe: "cma-es" }],
};
let askingView, view, zoom = 1, player = null, drawing = false, atEnd = true;

const page = {
  catalog,
  sides: [],
  world: null,
  now: 0,
  turn: Promise.resolve(),

  redraw() {
    if (!drawing) requestAnimationFrame(draw);
    drawing = true;
  },

  /** A side has a new run. */
  ran() {
    for (const side of page.sides) side.menu.annotate(side.run, side.other.run);
    goTo(atEnd ? Infinity : page.now);
  },

  /** The address holds the setup, so that a reload, a bookmark or Back brings it back. */
  remember() {
    if (!page.world) return;
    const sides = page.sides.map(({ recipe, menu }) => ({ recipe, answers: menu.answers }));
    const setup = JSON.stringify({ format: 1, scene: page.world.scene, sides });
    const hash = `#${encodeURIComponent(setup)}`;
    if (hash !== location.hash) history.pushState(null, "", hash);
  },

  startAt([x, y]) {
    fields.x.value = Number(x.toPrecision(3));
    fields.y.value = Number(y.toPrecision(3));
    changeScene();
  },
};

function draw() {
  drawing = false;
  if (!page.world) return;
  const [left, bottom, right, top] = view.box;
  const [across, up] = [right - left, top - bottom].map((length) => (length * (zoom - 1)) / 2);
  page.world.box = [left - across, bottom - up, right + across, top + up];
  for (const side of page.sides) side.draw();
  drawCurves(page.sides, page.now);
}

const last = () => page.world?.scene.generations ?? 0;

function goTo(generation) {
  page.now = Math.max(0, Math.min(generation, last()));
  atEnd = page.now === last();
  Object.assign(byId("time"), { max: last(), value: page.now });
  byId("clock").textContent = `${page.now} / ${last()}`;
  page.redraw();
}

function play(on) {
  clearInterval(player);
  player = on ? setInterval(advance, 1000 / byId("speed").value) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

function advance() {
  goTo(page.now + 1);
  if (atEnd) play(false);
}

function toggle() {
  if (!player && atEnd) goTo(0);
  play(!player);
}

function pauseAt(generation) {
  play(false);
  goTo(generation);
}

async function changeScene(remember = true) {
  const read = (field) => (field.type === "number" && field.value ? Number(field.value) : field.value);
  const scene = Object.fromEntries([...fields].map((field) => [field.name, read(field)]));
  askingView?.abort();
  const answer = await ask("view", { scene }, (askingView = new AbortController()).signal);
  if (!answer) return;
  say(byId("trouble"), answer.error);
  if (answer.error) return;
  view = answer;
  page.world = { scene, ...view };
  fields.landscape.title = catalog.landscapes[scene.landscape].summary;
  if (remember) page.remember();
  for (const side of page.sides) side.refresh();
}

function setSides(count) {
  if (count === page.sides.length) return;
  for (const side of page.sides.splice(count)) side.remove();
  while (page.sides.length < count) {
    const side = new Side(page.sides.length, page);
    byId(side.place % 2 ? "right" : "left").append(side.form);
    byId("panels").append(side.panel);
    page.sides.push(side);
  }
  document.body.classList.toggle("four", count > 2);
  byId("two").hidden = count === 2;
  byId("views").value = byId("panels").dataset.views = count > 2 ? "whole" : "both";
  page.redraw();
}

function load({ scene, sides }, remember) {
  setSides(sides.length > 2 ? 4 : 2);
  page.sides.forEach((side, place) => side.choose(sides[place].recipe, sides[place].answers));
  for (const field of fields) field.value = scene[field.name];
  zoom = 1;
  pauseAt(Infinity);
  changeScene(remember);
}

function loadAddress() {
  try {
    const setup = location.hash ? JSON.parse(decodeURIComponent(location.hash.slice(1))) : OPENING;
    if (!setup.sides.every(({ recipe }) => Object.hasOwn(catalog.recipes, recipe))) throw new Error();
    load(setup, false);
  } catch {
    load(OPENING, false);
    say(byId("notice"), "The address holds no setup that this playground can read, so this is the usual one.");
  }
}

const landscapes = Object.entries(catalog.landscapes);
fields.landscape.append(...landscapes.map(([name, { summary }]) => element("option", { title: summary }, name)));
byId("scene").onsubmit = (event) => event.preventDefault();
byId("scene").onchange = ({ target }) => {
  if (target === fields.landscape) {
    const { start, sigma0 } = catalog.landscapes[target.value];
    [fields.x.value, fields.y.value, fields.sigma0.value, zoom] = [...start, sigma0, 1];
  }
  changeScene();
};

byId("figure").onclick = () => {
  const { scene, recipes } = catalog.figure;
  load({ scene, sides: recipes.map((recipe) => ({ recipe })) }, true);
};
byId("two").onclick = () => {
  setSides(2);
  page.remember();
  byId("figure").focus();
};
byId("lecture").onclick = ({ target }) => {
  target.textContent = document.body.classList.toggle("lecture") ? "Show menus" : "Hide menus";
};
byId("notice").onclick = () => say(byId("notice"), null);
byId("play").onclick = toggle;
byId("back").onclick = () => pauseAt(page.now - 1);
byId("forward").onclick = () => pauseAt(page.now + 1);
byId("time").oninput = ({ target }) => pauseAt(Number(target.value));
byId("speed").onchange = () => play(Boolean(player));
byId("across").onchange = page.redraw;
byId("views").onchange = ({ target }) => {
  byId("panels").dataset.views = target.value;
  page.redraw();
};
for (const [id, factor] of [["in", 0.5], ["out", 2]]) {
  byId(id).onclick = () => {
    zoom = Math.max(2 ** -6, Math.min(zoom * factor, 2 ** 40));
    page.redraw();
  };
}

document.onkeydown = (event) => {
  const { target, key } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || byId("dialog").open) return;
  if (target.matches("select, input:not(#time)") || (key === " " && target.matches("button"))) return;
  const moves = { ArrowLeft: page.now - 1, ArrowRight: page.now + 1, Home: 0, End: Infinity };
  if (key === " ") toggle();
  else if (key in moves) pauseAt(moves[key]);
  else return;
  event.preventDefault();
};

document.documentElement.style.setProperty("--highlight", catalog.highlight);
const resized = new ResizeObserver(() => {
  drawLegend(catalog.colours[0]);
  page.redraw();
});
drawLegend(catalog.colours[0]);
resized.observe(byId("stage"));
window.onhashchange = loadAddress;
loadAddress();
