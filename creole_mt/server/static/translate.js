// The two panes, and the card of the sentence that was clicked.

import { $, button, direction, doubts, el, post, reasons, reporting, say, state, t } from "./common.js";

const TYPING_PAUSE_MS = 200;
const [input, output, card] = [$("#input"), $("#output"), $("#sentence")];
const [status, cardStatus] = [$("#translate-status"), $("#sentence-status")];

let known = new Map(); // each line's sentences, so that only a line that changed is sent again
let shown = []; // each line's sentences, as they stand in the pane
let open = null; // the sentence whose card is open
let timer, running;

export const translation = () => shown.map((line) => line.map(({ s }) => s).join(" ")).join("\n");

export function swap() {
  input.value = translation().trim() ? translation() : input.value;
}

export function show() {
  known = new Map();
  $("#save").hidden = state.session.access !== "edit";
  close();
  return update();
}

// One request at a time. If the text changes meanwhile, the next is for the text as it then is.
const update = reporting(status, async () => {
  const [count, limit] = [input.value.length, state.settings.charLimit];
  $("#count").textContent = t("translate.count", { count, limit });
  if (count > limit) throw new Error(t("translate.tooLong"));
  if (running) return;
  running = output.ariaBusy = true;
  try {
    for (;;) {
      const cache = known;
      const missing = [...new Set(lines())].filter((line) => line && !cache.has(line));
      if (!missing.length) break;
      const found = await post("api/sentences", { q: missing.join("\n"), ...direction() });
      missing.forEach((line, index) => cache.set(line, found[index]));
    }
  } finally {
    running = output.ariaBusy = null;
  }
  shown = lines().map((line) => (known.get(line) ?? []).map((sentence) => ({ ...sentence })));
  say(status);
  render();
});

const lines = () => input.value.split("\n").map((line) => line.trim());

function render() {
  const nodes = shown.flatMap((line) => [...line.flatMap((one, at) => [at ? " " : "", span(one)]), "\n"]);
  output.replaceChildren(...nodes.slice(0, -1));
  const doubtful = shown.flat().filter(({ warnings }) => warnings.length);
  const title = t("doubts", { count: doubtful.length });
  const summary = el("div", { className: "card" }, el("h2", {}, title), doubts(doubtful));
  $("#doubts").replaceChildren(doubtful.length ? summary : "");
  $("#spoken").textContent = `${translation()} ${doubtful.length ? title : ""}`;
  for (const tool of $("#output-tools").children) tool.hidden = !shown.flat().length;
}

// A button cannot wrap across lines, so this is a span that acts as one.
function span(sentence) {
  const className = `sentence ${sentence.saved ? "corrected" : sentence.warnings.length ? "doubtful" : ""}`;
  const title = sentence.saved ? t("translate.corrected") : reasons(sentence.warnings).join("\n");
  const properties = { className, title, role: "button", tabIndex: 0, ariaExpanded: false, lang: state.target };
  const node = (sentence.node = el("span", properties, sentence.s));
  node.onclick = () => openCard(sentence);
  node.onkeydown = (event) => {
    if (![" ", "Enter"].includes(event.key)) return;
    event.preventDefault();
    openCard(sentence);
  };
  return node;
}

function close() {
  if (open) open.node.ariaExpanded = false;
  [open, card.hidden, $("#doubts").hidden] = [null, true, false];
}

function openCard(sentence) {
  close();
  [open, card.hidden, $("#doubts").hidden, sentence.node.ariaExpanded] = [sentence, false, true, true];
  $("#sentence-source").textContent = sentence.q;
  $("#sentence-reasons").replaceChildren(...reasons(sentence.warnings).map((text) => el("li", {}, text)));
  $("#paraphrases-title").hidden = $("#paraphrases").hidden = true;
  card.s.value = sentence.s;
  card.focus();
  say(cardStatus);
  return offer($("#alternatives"), async () => {
    const found = await post("translate", { q: sentence.q, alternatives: 4, ...direction() });
    return [found.translatedText, ...found.alternatives].filter((text) => text !== sentence.s).slice(0, 4);
  });
}

function offer(box, find) {
  const sentence = open;
  const choose = (text) => () => {
    sentence.node.textContent = sentence.s = card.s.value = text;
    card.s.focus();
  };
  box.replaceChildren(el("p", { className: "hint" }, t("wait")));
  return reporting(cardStatus, async () => {
    const texts = await find().finally(() => sentence === open && box.replaceChildren());
    if (sentence !== open) return;
    box.append(...texts.map((text) => Object.assign(button(text, choose(text)), { lang: state.target })));
    if (!texts.length) box.append(el("p", { className: "hint" }, t("translate.none")));
  })();
}

function paraphrase() {
  $("#paraphrases-title").hidden = $("#paraphrases").hidden = false;
  const fields = { q: card.s.value || open.s, source: state.target, target: state.source };
  return offer($("#paraphrases"), () => post("api/paraphrase", fields));
}

function leave() {
  open.node.focus();
  close();
}

input.oninput = () => {
  close();
  clearTimeout(timer);
  timer = setTimeout(update, TYPING_PAUSE_MS);
};
card.onkeydown = (event) => {
  if (event.key === "Escape") leave();
};
card.onsubmit = reporting(cardStatus, async () => {
  const index = shown.flat().indexOf(open);
  await post("suggest", { q: open.q, s: card.s.value, ...direction() });
  await show();
  say(status, t("translate.saved"));
  shown.flat()[index]?.node.focus();
});
$("#close").onclick = leave;
$("#paraphrase").onclick = paraphrase;
$("#paraphrase-first").onclick = () => {
  if (!open) openCard(shown.flat()[0]);
  paraphrase();
};
$("#copy").onclick = () => {
  // The newer clipboard API is missing where a page is served by plain HTTP to another computer.
  const put = (event) => {
    event.clipboardData.setData("text/plain", translation());
    event.preventDefault();
  };
  document.addEventListener("copy", put, { once: true });
  getSelection().selectAllChildren(output);
  if (document.execCommand("copy")) say(status, t("translate.copied"));
  getSelection().removeAllRanges();
};
