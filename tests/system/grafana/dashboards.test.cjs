// Started by tests/system/grafana/run. The test ids are those of the package @grafana/e2e-selectors.
const assert = require("node:assert/strict");
const { before, test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

const GRAFANA = "http://127.0.0.1:3000";
// For each dashboard, graphs that the demo's traffic must fill. It only generates text.
const DRAWN = {
  overview: ["Time to first token (TTFT)", "Outcomes", "TTFT p95 by model"],
  workloads: [],
  proxy: ["Memory"],
  "observed-reported": ["Replies: mean TTFT"],
  fleet: ["Requests"],
};

before(async () => {
  // A graph of rates has a point each minute, and a line needs two.
  const query = encodeURIComponent("model:streamgauge_requests:rate5m offset 2m");
  const url = `${GRAFANA}/api/datasources/proxy/uid/prometheus/api/v1/query?query=${query}`;
  for (let second = 0; second < 300; second++) {
    const answer = await fetch(url)
      .then((reply) => reply.json())
      .catch(() => null);
    if (answer?.data?.result.length) return;
    await sleep(1000);
  }
  assert.fail("Grafana has no recorded series from Prometheus");
});

for (const [name, drawn] of Object.entries(DRAWN)) {
  test(name, async (context) => {
    const dashboard = require(`../../../dashboards/${name}.json`);
    const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
    context.after(() => browser.close());
    // Grafana loads only the panels that are in view.
    const page = await browser.newPage({ viewport: { width: 1600, height: 9000 }, locale: "en-US" });
    const failedQueries = [];
    page.on("response", (reply) => {
      const isQuery = /\/api\/(ds\/query|datasources\/uid\/.*\/resources\/api\/v1\/(label|series|query))/;
      if (isQuery.test(reply.url()) && reply.status() !== 200) failedQueries.push(reply.request().postData() ?? reply.url());
    });

    await page.goto(`${GRAFANA}/d/${dashboard.uid}?from=now-5m&to=now&refresh=1h`);
    for (const row of dashboard.panels.filter((panel) => panel.collapsed)) {
      await page.getByTestId(`data-testid dashboard-row-title-${row.title}`).click();
    }
    const count = dashboard.panels.flatMap((panel) => panel.panels ?? [panel]).length;
    await page
      .getByTestId(/^data-testid Panel header (?!item )/)
      .nth(count - 1)
      .waitFor();
    for (const title of drawn) {
      await page.getByTestId(`data-testid Panel header ${title}`).locator("canvas").first().waitFor();
    }
    await page.getByLabel("Panel loading bar").first().waitFor({ state: "detached", timeout: 120_000 });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });

    const withError = page.getByTestId(/^data-testid Panel header /).filter({
      has: page.getByTestId("data-testid Panel status error").or(page.getByText("An unexpected error happened")),
    });
    assert.deepEqual(await withError.allInnerTexts(), []);
    assert.deepEqual(failedQueries, []);
  });
}
