"""Finds what makes a page hard to use. Each function returns a line for each fault."""

RUN_AXE = "() => axe.run({ resultTypes: ['violations'] }).then((results) => results.violations)"

FIND_OVERFLOW = """() => {
  const faults = [];
  const { clientWidth, clientHeight, scrollWidth } = document.documentElement;
  const describe = (node) => node.cloneNode().outerHTML;
  if (scrollWidth > clientWidth) faults.push(`The page scrolls sideways, by ${scrollWidth - clientWidth}px.`);
  for (const node of document.querySelectorAll("dialog, dialog *:not(input, select)")) {
    const scrolls = getComputedStyle(node).overflowX !== "visible" && node.scrollWidth > node.clientWidth;
    if (scrolls) faults.push(`${describe(node)} is wider inside than outside.`);
  }
  const overlays = "dialog, dialog form > .buttons > *, #controls :is(a, button, section, ul, .badge), .notice";
  for (const node of document.querySelectorAll(overlays)) {
    if (!node.checkVisibility()) continue;
    const { left, top, right, bottom } = node.getBoundingClientRect();
    const fits = left > -1 && top > -1 && right < clientWidth + 1 && bottom < clientHeight + 1;
    if (!fits) faults.push(`${describe(node)} is cut off.`);
  }
  return faults;
}"""


def load_axe(page, node_modules):
    # A script tag would be blocked by the page's Content Security Policy.
    page.evaluate((node_modules / "axe-core/axe.min.js").read_text())


def serious_findings(page):
    return [
        f"{violation['id']} at {node['target']}: {' '.join(node['failureSummary'].split())}"
        for violation in page.evaluate(RUN_AXE)
        for node in violation["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


def overflow(page):
    return page.evaluate(FIND_OVERFLOW)
