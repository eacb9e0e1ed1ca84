// The questions of one recipe, as menus made from what the parts say about themselves.

import { element, withCode } from "./dom.js";

/** A part as a table that can be edited: a recipe may give its name alone. */
const asTable = (given) => (typeof given === "string" ? { part: given } : structuredClone(given));

export class Menu {
  /** `changed` is called after each edit of `answers`. */
  constructor(root, letter, slots, changed) {
    Object.assign(this, { root, letter, slots, changed, open: new Set(), rows: {} });
  }

  show(answers) {
    this.answers = answers;
    this.root.replaceChildren(...Object.keys(this.slots).map((slot) => this.row(slot)));
  }

  row(slot) {
    const { number, question } = this.slots[slot], id = `${this.letter}-${slot}`;
    const inside = element("div", { className: "inside", hidden: !this.open.has(slot) });
    const select = this.chooser(this.answers, slot, slot, slot, inside, false);
    const more = element("button", { className: "more", title: "Explanation and settings" }, "…");
    more.ariaLabel = `${this.letter} ${slot}: explanation and settings`;
    more.ariaExpanded = String(!inside.hidden);
    more.onclick = () => {
      inside.hidden = this.open.delete(slot);
      more.ariaExpanded = String(!inside.hidden);
      if (inside.hidden) return;
      this.open.add(slot);
      this.rows[slot].scrollIntoView({ block: "nearest" });
    };
    const label = element("label", { htmlFor: id }, `${number} ${slot}`);
    const asked = element("p", { className: "question", id: `${id}-question` }, question);
    select.setAttribute("aria-describedby", asked.id);
    const row = element("div", { className: "row" }, label, select, more);
    const remark = element("p", { className: "remark" });
    return (this.rows[slot] = element("div", { className: "slot" }, asked, row, remark, inside));
  }

  /** The menu for the part at `holder[key]`. It keeps `inside` filled with that part's settings. */
  chooser(holder, key, slot, path, inside, optional) {
    const offers = this.slots[slot].parts;
    if (holder[key] != null) holder[key] = asTable(holder[key]);
    const current = holder[key]?.part ?? "";
    const names = new Set([...(optional ? [""] : []), ...Object.keys(offers), current]);
    const options = [...names].map((name) =>
      element("option", { value: name, title: offers[name]?.summary ?? "" }, name || "not set"),
    );
    const select = element("select", { id: `${this.letter}-${path}` }, ...options);
    select.value = current;
    const fill = () => {
      const offer = offers[select.value];
      select.title = offer?.summary ?? "";
      inside.replaceChildren(...(offer ? this.explained(offer, holder[key], slot, path) : []));
    };
    // Arrow keys pass through the parts in between, so each keeps its settings for a return.
    const visited = new Map([[current, holder[key]]]);
    let brought = [];
    select.onchange = () => {
      if (!visited.has(select.value)) visited.set(select.value, select.value ? { part: select.value } : null);
      holder[key] = visited.get(select.value);
      fill();
      brought = this.bring(offers[select.value]?.brings ?? {}, brought);
      this.changed();
    };
    fill();
    return select;
  }

  /** Fill the slots that are at their default with what a part `brings`, after emptying those that the last one filled. */
  bring(brings, last) {
    const swap = (slot, from, to) => {
      if (this.answers[slot].part !== from) return false;
      this.answers[slot] = { part: to };
      const old = this.rows[slot];
      old.replaceWith(this.row(slot));
      return true;
    };
    for (const [slot, { part, instead_of }] of last) swap(slot, part, instead_of);
    return Object.entries(brings).filter(([slot, { part, instead_of }]) => swap(slot, instead_of, part));
  }

  explained(offer, table, slot, path) {
    const settings = Object.entries(offer.settings).map(([key, setting]) => {
      const at = `${path}.${key}`, inside = element("div", { className: "inside" });
      let control;
      if (setting.kind === "nested") {
        table[key] ??= setting.default;
        control = this.chooser(table, key, setting.slot ?? slot, at, inside, setting.optional);
      } else {
        control = this.field(table, key, setting, `${this.letter}-${at}`);
      }
      const worked = element("span", { className: "worked" });
      if (setting.kind === "number" || setting.kind === "count") worked.dataset.path = at;
      const label = element("label", {}, element("b", {}, key), control);
      const help = element("small", {}, worked, ...withCode(setting.doc));
      return element("div", { className: "setting" }, label, help, setting.kind === "nested" ? inside : "");
    });
    const details = element("p", { className: "details" }, ...withCode(offer.details));
    return [element("p", {}, ...withCode(offer.summary)), details, ...settings];
  }

  field(table, key, setting, id) {
    const value = table[key] ?? setting.default;
    let control;
    if (setting.kind === "flag") {
      control = element("input", { id, type: "checkbox", checked: value });
    } else if (setting.kind === "choice") {
      const names = [...(setting.optional ? [""] : []), ...setting.options];
      control = element("select", { id }, ...names.map((name) => new Option(name || "not set", name)));
      control.value = value ?? "";
    } else {
      const placeholder = setting.default ?? "not set", title = setting.range;
      control = element("input", { id, value: value ?? "", placeholder, title, spellcheck: false });
    }
    control.onchange = () => {
      // Python reads what is typed, so a formula is as good as a number.
      if (setting.kind === "flag") table[key] = control.checked;
      else if (control.value.trim()) table[key] = control.value;
      else delete table[key];
      this.changed();
    };
    return control;
  }

  /** Add what Python says of the answers. `other` is the run that they are compared with. */
  annotate(run, other) {
    for (const [slot, row] of Object.entries(this.rows)) {
      const remark = run?.remarks[slot] ?? "";
      row.querySelector(".remark").replaceChildren(...(remark ? withCode(remark) : []));
      const more = row.querySelector(".more"), set = run?.words[slot].includes("(") ?? false;
      more.classList.toggle("set", set);
      more.title = set ? run.words[slot] : "Explanation and settings";
      row.classList.toggle("idle", remark.startsWith("no effect here"));
      row.classList.toggle("differs", Boolean(run && other && run.words[slot] !== other.words[slot]));
    }
    for (const note of this.root.querySelectorAll("[data-path]")) {
      const value = run?.worked[note.dataset.path];
      const typed = note.closest(".setting").querySelector("input").value;
      note.textContent = value && (!typed || Number.isNaN(Number(typed))) ? `Here ${value}. ` : "";
    }
  }
}
