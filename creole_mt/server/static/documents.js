// Translating documents. The tab remembers its jobs, so that a reload loses none.

import { $, button, details, direction, doubts, el, follow, get, nameOf, notes, post, reporting, say, state, t } from "./common.js";
import { dropZone } from "./uploads.js";

const remembered = JSON.parse(sessionStorage.getItem("documents") ?? "{}"); // each job's title, by its id
const remember = () => sessionStorage.setItem("documents", JSON.stringify(remembered));
let restored = false;

export function show() {
  $("#document-hint").textContent = t("documents.hint", { megabytes: state.session.maxFileBytes / 1e6 });
  $("#document-drop input").accept = state.settings.supportedFilesFormat.join();
  for (const [id, title] of restored ? [] : Object.entries(remembered)) {
    get(`api/documents/${id}`).then((job) => watch(title, () => job), () => remember(delete remembered[id]));
  }
  restored = true;
}

function watch(title, start) {
  const [status, bar] = [el("p", { className: "status", role: "status" }), el("progress", { ariaLabel: title, value: 0 })];
  const card = el("div", { className: "card" }, el("h2", {}, title), bar, status);
  $("#documents").prepend(card);
  return reporting(status, async () => {
    let cancel;
    try {
      say(status, t("documents.sending"));
      let job = await start();
      remember((remembered[job.id] = title));
      card.append((cancel = button(t("cancel"), reporting(status, () => post("api/documents/cancel", { id: job.id })))));
      job = await follow(job, `api/documents/${job.id}`, ({ state, progress }) => {
        bar.value = progress;
        if (status.textContent !== t(`documents.${state}`)) say(status, t(`documents.${state}`));
      });
      say(status, t(`documents.${job.state}`));
      if (job.state === "done") card.append(outcome(job));
    } finally {
      bar.remove();
      cancel?.remove();
    }
  })();
}

function outcome({ id, result }) {
  const link = el("a", { className: "button primary", href: `download_file/${id}`, download: "" }, t("documents.download"));
  const flagged = result.flagged > 0 && details(t("doubts", { count: result.flagged }), doubts(result.sentences));
  return el("div", {}, el("div", { className: "row" }, link), notes(result.notes), flagged);
}

dropZone($("#document-drop"), $("#document-options"), false, (fields) => {
  const title = `${fields.file.name} → ${nameOf(state.target)}`;
  watch(title, () => post("api/documents", { ...fields, ...direction() }));
});
