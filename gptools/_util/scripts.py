"""JavaScript libraries for pages that work offline and are small enough to mail."""

import base64
import gzip
from functools import cache

_LOADER = """<script>
window.plotlyReady ??= (async () => {
  const packed = Uint8Array.from(atob("%s"), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(stream).text();
  document.head.append(script);
})();
</script>"""


@cache
def plotly_script() -> str:
    """A script element with plotly.js at two fifths of its size. Await `window.plotlyReady` before using `Plotly`."""
    from plotly.offline import get_plotlyjs

    return _LOADER % base64.b64encode(gzip.compress(get_plotlyjs().encode(), 6, mtime=0)).decode()
