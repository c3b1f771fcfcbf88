// Search by example: marking a result changes the URL's query, and replaces the ranked crops.

import { $, postAndNavigate, showToast, startCooldown, waitForCooldown } from "./site.js";

const rememberSearch = () => sessionStorage.setItem("search", location.search); // for the editor
let isBusy = false;

async function loadResults(query) {
  const tileIndex = [...document.querySelectorAll(".tile")].indexOf(document.activeElement.closest(".tile"));
  const response = await fetch(`/similar?${query}`).catch(() => null);
  if (!response?.ok) return showToast(response ? await response.text() : "The server doesn't answer.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const selector of ["#marks", "#ranking"]) $(selector).replaceWith($(selector, page));
  document.querySelectorAll(".tile > a")[tileIndex]?.focus({ preventScroll: true });
  history.pushState(null, "", `/similar?${query}`);
  rememberSearch();
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-mark] button");
  if (!button || isBusy) return;
  const { mark } = button.closest("[data-mark]").dataset, query = new URLSearchParams(location.search);
  for (const action of ["accept", "reject"]) query.delete(action, mark);
  if (button.dataset.action) query.append(button.dataset.action, mark);
  query.delete("start");
  query.set("name", $("#save input").value);
  $("main").ariaBusy = isBusy = true;
  startCooldown();
  await Promise.all([loadResults(query), waitForCooldown()]);
  $("main").ariaBusy = isBusy = false;
});

$("#save").addEventListener("submit", (event) => {
  event.preventDefault();
  if (isBusy) return;
  const query = new URLSearchParams(location.search);
  query.set("name", $("#save input").value);
  postAndNavigate(`/similar/save?${query}`);
});

addEventListener("popstate", () => location.reload());
rememberSearch();
