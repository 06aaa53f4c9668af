// Light or dark: as the system is, until the button says otherwise.

export function setUpTheme(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  root.dataset.theme = new URLSearchParams(location.search).get("theme") ?? "";
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light" : "Dark");
  button.title = "Change the colour theme";
  button.addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    const address = new URL(location);
    address.searchParams.set("theme", root.dataset.theme); // which a reload or a bookmark keeps
    history.replaceState(null, "", address);
    label();
  });
  system.addEventListener("change", label);
  label();
}
