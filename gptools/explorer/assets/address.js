// The view lives in the query of the address, which leaves the fragment to a report's section links.

/** The window whose address holds the view: this one, or the report around the frame. Jupyter's is not ours to use. */
const host = (() => {
  if (location.href !== "about:srcdoc") return window;
  return window.frameElement && !parent.document.getElementById("jupyter-config-data") ? parent : null;
})();
const PREFIX = host === window ? "" : "explorer.";

/** The texts that the address holds for these names. Anyone may have written them. */
function readAddress(names) {
  const query = new URLSearchParams(host?.location.search);
  return new Map(names.filter((name) => query.has(PREFIX + name)).map((name) => [name, query.get(PREFIX + name)]));
}

/** Set these names, and take out those whose value is undefined. */
function writeAddress(view) {
  if (!host) return;
  const address = new URL(host.location.href);
  for (const [name, value] of Object.entries(view)) {
    if (value === undefined) address.searchParams.delete(PREFIX + name);
    else address.searchParams.set(PREFIX + name, value);
  }
  try {
    host.history.replaceState(host.history.state, "", address);
  } catch {
    // Previews in mail and in editors allow no change of address. The explorer works without it.
  }
}

/** A link to a view should arrive at the explorer, unless it names a section. A reload keeps its own place. */
function reveal() {
  if (host === window || host.location.hash) return;
  for (let box = frameElement; box; box = box.parentElement) if (box.tagName === "DETAILS") box.open = true;
  if (host.performance.getEntriesByType("navigation")[0]?.type === "navigate") frameElement.scrollIntoView();
}
