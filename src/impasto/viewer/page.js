// What viser's page has no option for.

const controlOf = (name) =>
  [...document.querySelectorAll("label")].find((label) => label.textContent === name)?.control;

// A dropdown keeps the focus after a choice, and the keys that fly would type into it.
addEventListener("click", ({ target }) => {
  if (target.closest?.("[role=option]")) setTimeout(() => document.activeElement?.blur());
});

// Time stands still while its slider is held.
addEventListener("pointerdown", ({ target }) => {
  const label = [...document.querySelectorAll("label")].find((own) => own.textContent === "Moment");
  const slider = label && document.getElementById(label.htmlFor);
  if (!slider?.contains(target) || !controlOf("Play")?.checked) return;
  controlOf("Play").click();
  addEventListener("pointerup", () => controlOf("Play")?.click(), { once: true });
}, { capture: true });

// On a phone the panel would cover the scene, so it starts folded.
if (matchMedia("(max-width: 36em)").matches) {
  const watcher = new MutationObserver(() => {
    const handle = document.querySelector(".mantine-Paper-root [style*=\"height: 3.5em\"][style*=pointer]");
    if (!handle || !controlOf("Show")) return;
    watcher.disconnect();
    handle.click();
  });
  watcher.observe(document.body, { childList: true, subtree: true });
}
