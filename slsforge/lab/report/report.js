function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openTarget);
openTarget();

addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const recipe = target.nextElementSibling;
  getSelection().selectAllChildren(recipe);
  try {
    await navigator.clipboard.writeText(recipe.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected: press Ctrl+C";
  }
});
