// Improving the model, choosing between its versions, and training a new one from a table.

import { $, button, details, direction, el, follow, get, isActive, locales, nameOf, notes, post, reporting, say, state, t, table } from "./common.js";
import { describeTable, dropZone, readTable } from "./uploads.js";

const TOLERANCE = 1; // chrF that a score may gain or lose by chance
const WEAK = 20; // chrF
const status = $("#training-status");
const isShown = () => !$("#improve-view").hidden;
let [tableId, watching] = [null, false];

export const show = reporting(status, async () => {
  fillBudgets($("#improve").minutes, [2, 5, 15, 30], 5);
  fillBudgets($("#train").minutes, [5, 15, 30, 60, 180], 30);
  $("#suggested").replaceChildren(...state.session.suggested.map(({ code, iso }) => new Option("", `${nameOf(code)} (${iso})`)));
  const job = await get("api/training");
  const models = state.source && (await get("api/models", direction()));
  $("#improve").hidden = !models || isActive(job);
  $("#new").hidden = isActive(job);
  $("#new").open ||= !models;
  if (isActive(job) && !watching) watch(job);
  if (!models) return;
  const { corrections, needed, versions, chosen, hasOriginal } = models;
  const missing = needed - corrections;
  $("#enough").textContent = t(missing > 0 ? "improve.tooFew" : "improve.enough", { corrections, needed, missing });
  $("#enough").className = missing > 0 ? "verdict" : "verdict better";
  $("#improve button").disabled = missing > 0;
  const original = hasOriginal && versions.length ? [card(t("models.original"), null, chosen)] : [];
  $("#versions").replaceChildren(...versions.map((one) => versionCard(one, chosen)), ...original);
});

// Someone who is at work in another view is not disturbed.
function reload() {
  state.stale = true;
  if (isShown()) dispatchEvent(new Event("hashchange"));
}

function fillBudgets(select, minutes, usual) {
  const chosen = select.value || usual;
  select.replaceChildren(...minutes.map((count) => new Option(t("training.minutes", { count }), count)));
  select.value = chosen;
}

const watch = reporting(status, async (job) => {
  [watching, $("#training").hidden, $("#improve").hidden, $("#new").hidden] = [true, false, true, true];
  $("#training").focus();
  say(status);
  try {
    job = await follow(job, "api/training", ({ progress }) => {
      $("#training progress").value = progress;
      const stage = progress === 0 ? "preparing" : progress < 1 ? "progress" : "testing";
      $("#training-stage").textContent = t(`training.${stage}`, { percent: Math.floor(100 * progress) });
    });
    say(status, t(job.state === "done" ? "training.done" : "training.cancelled"));
    if (job.state === "done") {
      if (isShown()) [state.source, state.target] = job.result.languages;
      $("#new").open = false;
    }
  } finally {
    [watching, $("#training").hidden] = [false, true];
    status.focus();
    reload();
  }
});

function card(title, id, chosen, ...content) {
  const act = (path, done) =>
    reporting(status, async () => {
      if (path === "delete" && !confirm(t("models.sure"))) return;
      status.focus();
      await post(`api/models/${path}`, { id, ...direction() });
      say(status, t(done));
      reload();
    });
  const actions =
    id === chosen
      ? [el("span", { className: "badge" }, t("models.inUse"))]
      : [button(t(id ? "models.use" : "models.back"), act("switch", "models.switched")), id && button(t("delete"), act("delete", "saved.deleted"))];
  const head = el("div", { className: "row spread" }, el("h2", {}, title), el("div", { className: "row" }, actions));
  return el("div", { className: "card" }, head, ...content);
}

function verdict({ scores, improved, warned }) {
  const mean = (values) => values.reduce((sum, one) => sum + one, 0) / values.length;
  const change = (isOld) => mean(scores.filter(({ old }) => old === isOld).map((one) => one.after - one.before));
  if (!improved) return warned || mean(scores.map(({ after }) => after)) < WEAK ? "weak" : "trained";
  if (!(change(false) >= TOLERANCE)) return "noGain";
  if (warned || change(true) < -TOLERANCE) return "mixed";
  return scores.some(({ old }) => old) ? "better" : "unchecked";
}

function versionCard(version, chosen) {
  const { id, created, improved, scores, examples, counts } = version;
  const date = new Date(1000 * created).toLocaleString(locales(), { dateStyle: "medium", timeStyle: "short" });
  const stages = improved ? ["before", "after"] : ["after"];
  const label = (key) => t(key === "after" && !improved ? "models.new" : `models.${key}`);
  const rows = [...scores].sort((a, b) => a.old - b.old).map((one) => {
    const set = one.old ? t("models.oldSet") + one.set.replace(/^parent-(dev$)?/, " ").trimEnd() : t(improved ? "models.heldOut" : "models.heldOutRows");
    const figures = stages.map((key) => one[key]?.toLocaleString(locales(), { minimumFractionDigits: 1, maximumFractionDigits: 1 }));
    return [[set, el("div", { className: "hint" }, one.languages.map((code) => nameOf(code)).join(" → "))], ...figures];
  });
  const sample = (one) => el("dl", {}, ["q", "s", ...stages].flatMap((key) => [el("dt", {}, label(key)), el("dd", { dir: "auto" }, one[key])]));
  return card(
    t(improved ? "models.improved" : "models.trained", { date }),
    id,
    chosen,
    el("p", { className: `verdict ${verdict(version)}` }, t(`verdict.${verdict(version)}`)),
    table([t("models.testedOn"), ...stages.map(label)], rows, "scores"),
    el("p", { className: "hint" }, t("models.scoreHint", counts)),
    details(t("models.examples"), examples.map(sample)),
    version.notes.length > 0 && details(t("models.notes"), notes(version.notes)),
  );
}

$("#improve").onsubmit = reporting(status, async ({ target }) => {
  watch(await post("api/training/improve", { minutes: target.minutes.value, ...direction() }));
});
$("#train").onsubmit = reporting($("#table-status"), async ({ target }) => {
  watch(await post("api/training/new", { minutes: target.minutes.value, id: tableId }));
});
$("#stop").onclick = reporting(status, () => post("api/training/cancel"));

function forgetTable() {
  $("#train").hidden = true;
  say($("#table-status"));
  $("#table").replaceChildren();
}

$("#new-languages").oninput = forgetTable;
dropZone($("#table-drop"), $("#table-options"), true, reporting($("#table-status"), async (fields) => {
  const form = $("#new-languages");
  forgetTable();
  if (!form.reportValidity()) throw new Error(t("new.languagesFirst"));
  const [source, target] = [form.source, form.target].map(({ value }) => {
    const named = state.session.suggested.find(({ code }) => nameOf(code).toLowerCase() === value.trim().toLowerCase());
    return named?.iso ?? value.match(/\((\w{3})\)\s*$/)?.[1] ?? value;
  });
  const { id, result } = await readTable($("#table-status"), { ...fields, source, target });
  const [count, needed] = [result.counts.train + result.counts.dev, state.session.minPairs];
  $("#table").append(describeTable(result));
  if (count < needed) throw new Error(t("new.tooFew", { count, needed }));
  say($("#table-status"), t("new.ready", result.counts));
  [tableId, $("#train").hidden] = [id, false];
}));
