// The saved corrections and the glossary.

import { $, button, direction, el, get, nameOf, post, reporting, request, say, state, t } from "./common.js";
import { describeTable, dropZone, readTable } from "./uploads.js";

const PAGE = 50;
const [form, status] = [$("#entry"), $("#saved-status")];
const scope = () => ({ kind: $("#kinds :checked").value, ...direction() });
let [limit, latest, editing] = [PAGE, 0, null];

export function show() {
  $("#kind-hint").textContent = t(`saved.${scope().kind}Hint`);
  $("#entry-source").textContent = nameOf(state.source);
  $("#entry-target").textContent = nameOf(state.target);
  for (const one of [status, $("#import-status"), $("#imported")]) say(one);
  limit = PAGE;
  form.reset();
  return refresh();
}

const refresh = reporting(status, async () => {
  const mine = ++latest;
  const { total, entries } = await get("api/entries", { ...scope(), search: $("#search").value, limit });
  if (mine !== latest) return;
  $("#total").textContent = t("saved.total", { count: total });
  $("#entries").replaceChildren(...entries.map(row));
  $("#more").hidden = total <= limit;
});

function row({ id, q, s }) {
  const edit = () => {
    setEditing(id);
    [form.q.value, form.s.value] = [q, s];
    form.s.focus();
  };
  const remove = reporting(status, async () => {
    const fields = { ...scope(), q, s };
    await post("api/entries/delete", { kind: fields.kind, id });
    await refresh();
    say(status, `${t("saved.deleted")} `, button(t("saved.undo"), reporting(status, () => save(fields))));
    status.focus();
  });
  const action = (key, onclick) => Object.assign(button(t(key), onclick), { ariaLabel: `${t(key)}: ${q}` });
  const actions = el("div", { className: "row" }, action("saved.edit", edit), action("delete", remove));
  return el("li", {}, el("span", { dir: "auto", lang: state.source }, q), el("span", { dir: "auto", lang: state.target }, s), actions);
}

async function save(fields) {
  await post("api/entries", fields);
  await refresh();
  say(status, t("saved.saved"));
}

function setEditing(id) {
  editing = id;
  $("#entry-save").textContent = t(id ? "saved.change" : "saved.add");
  form.querySelector("[type=reset]").hidden = !id;
}

form.onreset = () => setEditing(null);
form.onsubmit = reporting(status, async () => {
  await save({ ...scope(), id: editing, q: form.q.value, s: form.s.value });
  form.reset();
  form.q.focus();
});
$("#kinds").onchange = show;
$("#search").oninput = refresh;
$("#more").onclick = () => refresh((limit += PAGE));

for (const one of $("#exports").children) {
  one.onclick = reporting(status, async () => {
    // A plain link could not carry the key.
    const response = await request("GET", "api/entries/export", { ...scope(), format: one.value });
    const href = URL.createObjectURL(await response.blob());
    el("a", { href, download: response.headers.get("Content-Disposition").split('"')[1] }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

dropZone($("#import-drop"), $("#import-options"), true, reporting($("#import-status"), async (fields) => {
  $("#imported").replaceChildren();
  const { result } = await readTable($("#import-status"), { ...fields, ...scope() });
  await refresh();
  say($("#import-status"), t("saved.imported", result));
  $("#imported").append(describeTable(result));
}));
