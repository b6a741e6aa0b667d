// Finds things on the page as a user would: by the words on them. An open dialog hides all else.
({
  scope: () => document.querySelector("dialog[open]") ?? document.body,

  /** Opens the folded part that holds an element, and gives the element the keyboard. */
  focus(element, what) {
    if (!element) return `there is no ${what}`;
    const folded = element.closest("details:not([open])");
    if (folded && element.tagName !== "SUMMARY") folded.open = true;
    element.focus();
    return document.activeElement === element ? "" : `the ${what} does not take the focus`;
  },

  /** Focuses a link or a button, in the row that holds some text if that is given. */
  control(label, row) {
    const fits = (e) => e.textContent.trim() === label && (!row || e.closest("tr")?.textContent.includes(row));
    const all = [...this.scope().querySelectorAll("a, button, summary")].filter(fits);
    return this.focus(all.find((e) => e.closest("main")) ?? all[0], `control “${label}”`);
  },

  /** Focuses a field and selects what it holds, or chooses the value if the field is a list. */
  field(label, value) {
    const named = (e) => e.ariaLabel === label || [...e.labels].some((l) => [...l.childNodes].some((n) => n.nodeValue?.trim() === label));
    const field = [...this.scope().querySelectorAll("input, textarea, select")].find(named);
    const problem = this.focus(field, `field “${label}”`);
    if (problem || field.tagName !== "SELECT") return problem || (field.select() ?? "");
    const option = [...field.options].find((o) => o.text === value);
    if (!option) return `“${label}” does not offer “${value}”`;
    field.value = option.value;
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
    return "";
  },

  shows(text) {
    const flat = (words) => words.replace(/\s+/g, " ");
    return flat(this.scope().innerText).includes(flat(text)) ? "" : `the page does not show “${text}”`;
  },

  /** Compares the texts of all that a selector finds. */
  lists(selector, want) {
    const got = [...document.querySelectorAll(selector)].map((e) => e.textContent.trim());
    return JSON.stringify(got) === JSON.stringify(want ?? []) ? "" : `${selector} is ${JSON.stringify(got)}, want ${JSON.stringify(want)}`;
  },

  settled: () => (document.querySelector("h1") && !document.querySelector('[aria-busy="true"]') ? "" : "the page is loading"),

  /** Goes to a view, and returns the milliseconds until all of it is drawn. */
  async visit(hash) {
    const began = performance.now();
    if (location.hash !== hash) {
      await new Promise((resolve) => {
        addEventListener("hashchange", resolve, { once: true });
        location.hash = hash;
      });
    }
    do await new Promise(requestAnimationFrame);
    while (this.settled() !== "");
    return performance.now() - began;
  },
});
