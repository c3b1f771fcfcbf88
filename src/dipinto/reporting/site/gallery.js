// Filters a wall's cards by search words, column values and score.
"use strict";

const foldText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ς", "σ");
const cards = [...document.querySelectorAll(".wall > li")].map((element) => ({
  element,
  text: foldText(element.dataset.text),
  tokens: element.dataset.tokens.split(" "),
  score: Number(element.dataset.score),
}));

function applyFilters() {
  const words = foldText(document.getElementById("query").value).split(/\s+/);
  const tokens = [...document.querySelectorAll("select")].map((select) => select.value).filter(Boolean);
  const minScore = Number(document.getElementById("min-score").value);
  for (const card of cards) {
    card.element.hidden = !(
      card.score >= minScore &&
      words.every((word) => card.text.includes(word)) &&
      tokens.every((token) => card.tokens.includes(token))
    );
  }
  const visibleCount = cards.filter((card) => !card.element.hidden).length;
  document.getElementById("count").textContent = `${visibleCount} of ${cards.length}`;
}

document.addEventListener("input", applyFilters);
// After the Back button, a browser restores the controls' values once the page is shown.
window.addEventListener("pageshow", () => setTimeout(applyFilters));
