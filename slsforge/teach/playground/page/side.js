// One recipe: its menus, its run and its panel.

import { ask } from "./ask.js";
import { element, fromTemplate, say, short, showDialog } from "./dom.js";
import { Close, pair, pairs, Whole } from "./field.js";
import { Menu } from "./menu.js";

export class Side {
  /** `page` has the catalog, the world, `now`, the other sides, and what to call on a change. */
  constructor(place, page) {
    const { catalog } = page, letter = "ABCD"[place];
    Object.assign(this, { place, page, letter, colour: catalog.colours[place], run: null, spread: null });
    this.form = fromTemplate("menu");
    this.panel = fromTemplate("panel");
    for (const [root, kind] of [[this.form, "menu"], [this.panel, "panel"]]) {
      root.id = `${kind}-${letter}`;
      root.ariaLabel = `${kind === "menu" ? "Recipe" : "Run"} ${letter}`;
      root.style.setProperty("--colour", this.colour);
      root.querySelector(".letter").textContent = letter;
    }
    this.menu = new Menu(this.find(".slots"), letter, catalog.slots, () => this.changed());
    this.whole = new Whole(this.find(".whole"), page.redraw);
    this.close = new Close(this.find(".close"), page.redraw);

    const picker = this.find(".catalog");
    this.changedOption = element("option", { value: "", hidden: true });
    const offers = Object.entries(catalog.recipes);
    picker.append(this.changedOption, ...offers.map(([name, { summary }]) => element("option", { title: summary }, name)));
    picker.ariaLabel = `Recipe ${letter} from the catalog`;
    picker.onchange = () => picker.value && this.choose(picker.value).changed();

    const twin = this.find(".twin");
    twin.textContent = `Same as ${"ABCD"[place ^ 1]}`;
    twin.onclick = () => this.choose(this.other.recipe, this.other.menu.answers).changed();
    this.find(".toml").onclick = () => this.copy("TOML", this.run.toml);
    this.find(".python").onclick = () => this.copy("Python", this.run.python);
    this.find(".points").onclick = () => this.showPoints();
    this.find(".why").onclick = () => this.showDiagnosis();
    this.whole.canvas.title = "Click to start here";
    this.whole.canvas.onclick = ({ offsetX, offsetY }) => page.startAt(this.whole.place([offsetX, offsetY]));
  }

  find(selector) {
    return this.form.querySelector(selector) ?? this.panel.querySelector(selector);
  }

  get other() {
    return this.page.sides[this.place ^ 1];
  }

  /** The frame on show: a run that has ended stays at its last. */
  get now() {
    return Math.min(this.page.now, this.run.frames.length - 1);
  }

  /** This generation's row of one of the spread's tables. */
  ofAllSeeds(name) {
    if (!this.spread) return [];
    const table = this.spread[name], rows = this.spread.evaluations.length;
    const size = table.length / rows, first = size * Math.min(this.page.now, rows - 1);
    return table.subarray(first, first + size);
  }

  get crowd() {
    return pairs(this.ofAllSeeds("centers"));
  }

  choose(recipe, answers = this.page.catalog.recipes[recipe].answers) {
    this.recipe = this.find(".catalog").value = recipe;
    this.menu.show(structuredClone(answers));
    return this;
  }

  changed() {
    if (!this.page.world) return;
    this.refresh();
    this.page.remember();
  }

  /** Ask for the run, and once that is drawn, for the rest. A newer change overtakes all. */
  async refresh() {
    this.asking?.abort();
    const { signal } = (this.asking = new AbortController());
    const question = structuredClone({ recipe: this.recipe, answers: this.menu.answers, scene: this.page.world.scene });
    this.panel.ariaBusy = "true";
    const run = await ask("run", question, signal);
    if (!run) return;
    this.run = run.error ? null : run;
    this.spread = this.diagnosis = null;
    this.waiting = "The other seeds are running…";
    say(this.find(".refusal"), run.error);
    this.describe();
    this.page.ran();
    this.panel.ariaBusy = "false";
    if (run.error) return;
    // A browser opens few connections to one server, so what can wait takes turns on one.
    const later = (name) => (this.page.turn = this.page.turn.then(() => ask(name, question, signal)));
    const diagnosis = await later("diagnosis");
    if (!diagnosis) return;
    this.diagnosis = diagnosis;
    this.find(".why").hidden = !diagnosis.summary;
    const spread = await later("spread");
    if (!spread) return;
    if (spread.error) this.waiting = `No other seeds. ${spread.error}`;
    else this.spread = spread;
    this.page.redraw();
  }

  remove() {
    this.asking?.abort();
    this.form.remove();
    this.panel.remove();
  }

  describe() {
    const { run, recipe } = this, { summary, source } = this.page.catalog.recipes[recipe];
    const same = run?.same_as ?? [], unchanged = same.includes(recipe);
    this.changedOption.textContent = `${recipe} (changed)`;
    this.find(".catalog").value = unchanged ? recipe : "";
    this.find(".name").textContent = run?.name ?? "Cannot run";
    const about = this.find(".about");
    about.title = unchanged ? source : "";
    if (unchanged) about.textContent = summary;
    else if (!run) about.textContent = "These answers cannot run. The panel says why.";
    else about.textContent = same.length ? `The catalog has this as ${same[0]}.` : "A recipe of your own.";
    for (const button of [".toml", ".python", ".points"]) this.find(button).disabled = !run;
    this.find(".why").hidden = true;
  }

  draw() {
    const { world, catalog } = this.page, { run } = this, now = run && this.now;
    this.whole.draw(world, this, now);
    this.close.draw(world, this, now);
    const distance = ([x, y]) => Math.hypot(x - world.optimum[0], y - world.optimum[1]);
    let status = "", crowd = "";
    if (run) {
      const frame = run.frames[now], value = run.curves.value[now];
      const away = world.optimum && distance(frame.after);
      const where = away < catalog.near ? "At the optimum" : `${short(away, 2)} from the optimum`;
      const spent = `${run.curves.evaluations[now].toLocaleString("en")} evaluations`;
      status = [world.optimum && where, `f = ${short(value, 2)}`, spent].filter(Boolean).join(" · ");
      crowd = this.spread ? this.crowdInWords(distance) : this.waiting;
    }
    const stopped = run?.ending && now === run.frames.length - 1;
    say(this.find(".ending"), stopped ? `Stopped in generation ${now}: ${run.ending.split(/(?<=\.) /)[0]}` : null);
    for (const [selector, words] of [[".now", status], [".crowd", crowd]]) {
      Object.assign(this.find(selector), { textContent: words, title: words });
    }
    this.whole.canvas.ariaLabel = `Run ${this.letter} on the landscape. ${status}`;
    this.close.canvas.ariaLabel = `Run ${this.letter} close up. The button Points lists what it shows.`;
  }

  crowdInWords(distance) {
    const { seeds, bands } = this.spread, { world, catalog, now } = this.page, medians = bands.value[1];
    const median = `median f = ${short(medians[now] ?? medians.at(-1), 2)}`;
    if (!world.optimum) return `${seeds} seeds: ${median}`;
    const arrived = this.crowd.filter((center) => distance(center) < catalog.near).length;
    return `${arrived} of ${seeds} seeds within ${catalog.near} of the optimum`;
  }

  async copy(language, text) {
    const note = element("p", { role: "status" });
    showDialog(`${this.run.name} as ${language}`, note, element("pre", { tabIndex: 0 }, text));
    try {
      await navigator.clipboard.writeText(text);
      note.textContent = "Copied to the clipboard.";
    } catch {
      note.textContent = "The browser keeps the clipboard closed. Select the text, and copy it.";
    }
  }

  showPoints() {
    const { now, run } = this, frame = run.frames[now];
    const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
    const point = (numbers) => `(${[0, 1].map((axis) => short(numbers[axis], 6)).join(", ")})`;
    const facts = [
      frame.before && `Old center ${point(frame.before)}.`,
      `New center ${point(frame.after)}.`,
      frame.reference?.length === 2 && `Reference point ${point(frame.reference)}.`,
      `Step size ${short(frame.step[0])}.`,
      now === run.frames.length - 1 && run.ending,
    ];
    const rows = Array.from(frame.values ?? [], (value, rank) => {
      const weights = [frame.positive, frame.signed].map((all) => short(all[rank] ?? 0));
      const fate = rank < frame.selected ? "selected" : "discarded";
      const origin = run.origins[frame.origins?.[rank] ?? 0];
      const shown = short(value, 6) + (frame.predicted?.[rank] ? " (predicted)" : "");
      return row("td", [rank + 1, fate, origin, point(pair(frame.points, rank)), shown, ...weights]);
    });
    const head = row("th", ["rank", "fate", "origin", "point", "value", "weight", "weight for the shape"]);
    const table = element("table", {}, head, ...rows);
    showDialog(`${run.name}, generation ${now}`, element("p", {}, facts.filter(Boolean).join(" ")), table);
  }

  showDiagnosis() {
    const { summary, evidence, advice, changes, answers } = this.diagnosis;
    const list = element("ul", {}, ...evidence.map((sentence) => element("li", {}, sentence)));
    const remedy = element("button", {}, `Try it in ${this.other.letter}`);
    remedy.onclick = () => {
      remedy.closest("dialog").close();
      this.other.choose(this.recipe, answers).changed();
    };
    const offer = answers ? [element("pre", {}, changes), remedy] : [];
    showDialog(this.run.name, element("p", {}, summary), list, element("p", {}, advice), ...offer);
  }
}
