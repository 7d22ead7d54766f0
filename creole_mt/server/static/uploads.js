// Choosing or dropping a file, and what the server found in a table.

import { details, el, fromServer, follow, list, nameOf, notes, post, say, t, table } from "./common.js";

const ENCODINGS = { "utf-8": "UTF-8", cp1252: "Windows (cp1252)", "utf-16": "UTF-16" };

// A file that misses the drop zone would take the page's place.
for (const name of ["dragover", "drop"]) {
  window.addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

// Calls `onFile` with each file and the values of the options, which it adds to the element `options`.
export function dropZone(zone, options, columns, onFile) {
  const controls = [
    el("select", { name: "encoding" }, Object.entries(ENCODINGS).map(([value, text]) => new Option(text, value))),
    ...(columns ? ["src_column", "tgt_column"] : []).map((name) => el("input", { name })),
  ];
  for (const control of controls) {
    options.append(el("label", {}, el("span"), control));
    control.previousSibling.dataset.t = `file.${control.name}`;
  }
  const input = zone.querySelector("input");
  const take = (files) => {
    const values = Object.fromEntries(controls.map(({ name, value }) => [name, value]));
    for (const file of [...files].slice(0, input.multiple ? undefined : 1)) onFile({ file, ...values });
    input.value = "";
  };
  input.onchange = () => take(input.files);
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    take(event.dataTransfer.files);
  };
}

export async function readTable(status, fields) {
  say(status, t("table.reading", { name: fields.file.name }));
  const job = await post("api/tables", fields);
  return follow(job, `api/tables/${job.id}`);
}

export function describeTable(result) {
  const names = result.languages.map((code) => nameOf(code));
  const columns = result.columns.map(
    ([code, number, heading]) => t("table.column", { language: nameOf(code), number }) + (heading && ` (${heading})`),
  );
  const dropped = Object.entries(result.dropped);
  const rows = result.droppedRows.map(([number, q, s, reason]) => [number, q, s, fromServer(reason)]);
  return el(
    "div",
    {},
    notes(result.notes),
    el("h2", {}, t("table.found")),
    columns.length > 0 && list(columns),
    table(names, result.sample),
    el("h2", {}, t("table.dropped", { count: dropped.reduce((sum, [, count]) => sum + count, 0) })),
    dropped.length > 0 && list(dropped.map(([reason, count]) => `${count} × ${fromServer(reason)}`)),
    rows.length > 0 && details(t("table.seeDropped"), table([t("table.row"), ...names, t("table.reason")], rows)),
  );
}
