// The page's frame: its language, the key, the direction, and which view is shown.

import { $, get, nameOf, reporting, say, state, t } from "./common.js";
import * as documents from "./documents.js";
import * as saved from "./saved.js";
import * as improve from "./training.js";
import * as translate from "./translate.js";

const VIEWS = { translate, documents, saved, improve };
const status = $("#page-status");
const targetsOf = (source) => state.languages.find(({ code }) => code === source)?.targets ?? [];

const load = reporting(status, async () => {
  [state.session, state.settings, state.languages] = await Promise.all(
    ["api/session", "frontend/settings", "languages"].map((path) => get(path)),
  );
  const wanted = [localStorage.getItem("locale"), ...navigator.languages.flatMap((tag) => [tag, tag.split("-")[0]])];
  state.locale = wanted.find((tag) => Object.hasOwn(state.session.catalogues, tag)) ?? "en";
  if (!state.source) [state.source, state.target] = (localStorage.getItem("direction") ?? "").split(" ");
  state.stale = false;
  render();
});

function fill(select, codes, chosen, name = nameOf) {
  select.replaceChildren(...codes.map((code) => new Option(name(code), code)));
  select.value = codes.includes(chosen) ? chosen : codes[0];
  return select.value;
}

function render() {
  const { access, catalogues, hasKeys } = state.session;
  document.documentElement.lang = fill($("#locale"), Object.keys(catalogues), state.locale, (code) => catalogues[code].name ?? code);
  for (const [name, property] of Object.entries({ t: "textContent", label: "ariaLabel", placeholder: "placeholder" })) {
    for (const one of document.querySelectorAll(`[data-${name}]`)) one[property] = t(one.dataset[name]);
  }

  const sources = state.languages.filter(({ targets }) => targets.length).map(({ code }) => code);
  $("#input").lang = state.source = fill($("#source"), sources, state.source);
  state.target = fill($("#target"), targetsOf(state.source), state.target);
  localStorage.setItem("direction", `${state.source} ${state.target}`);
  $("#swap").disabled = !targetsOf(state.target).includes(state.source);

  const allowed = [
    ...(access !== "none" && sources.length ? ["translate", "documents"] : []),
    ...(access === "edit" ? (sources.length ? ["saved", "improve"] : ["improve"]) : []),
  ];
  const view = allowed.find((name) => `#${name}` === location.hash) ?? allowed[0];
  for (const name of Object.keys(VIEWS)) {
    $(`#${name}-view`).hidden = name !== view;
    Object.assign($(`nav [href="#${name}"]`), { hidden: !allowed.includes(name), ariaCurrent: name === view ? "page" : null });
  }
  $("nav").hidden = $("#languages").hidden = allowed.length < 2;
  $("#open-key").hidden = !hasKeys;
  $("#key").hidden = Boolean(view);
  if (view && !sources.length) history.replaceState(null, "", "#improve"); // to stay here once there is a model
  say(status, access !== "none" && !sources.length ? t("page.noModel") : "");
  VIEWS[view]?.show();
}

function choose(source, target) {
  [state.source, state.target] = [source, target];
  render();
}

$("#source").onchange = ({ target }) => choose(target.value, state.target);
$("#target").onchange = ({ target }) => choose(state.source, target.value);
$("#swap").onclick = () => {
  translate.swap();
  choose(state.target, state.source);
};
$("#locale").onchange = ({ target }) => {
  localStorage.setItem("locale", (state.locale = target.value));
  render();
};
$("#open-key").onclick = () => {
  $("#key").hidden = false;
  $("#key").key.focus();
};
$("#key").onsubmit = reporting(status, async ({ target }) => {
  const key = target.key.value.trim();
  localStorage.setItem("key", key.replace(/[^!-~]/g, "?")); // A header cannot hold other characters.
  target.reset();
  await load();
  if (key && !state.session.keyFits) throw new Error("Invalid API key");
});
addEventListener("hashchange", () => (state.stale ? load() : render()));
load();
