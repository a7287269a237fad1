// The live page in Chromium, served by the real binary. Start it with tests/page/run.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const path = require("node:path");
const { createInterface } = require("node:readline");
const { after, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const ANY_PORT = "127.0.0.1:0";
const PHONE = { width: 360, height: 780 };
const DESKTOP = { width: 1280, height: 800 };
const WITH_USAGE = { stream: true, stream_options: { include_usage: true } };

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser.close());

// Starts the binary for one test, and waits until it has printed the addresses that the patterns match.
async function start(t, args, patterns) {
  const child = spawn(process.env.STREAMGAUGE_BIN, args, { env: {}, stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => child.kill("SIGKILL"));
  let log = "";
  const urls = await new Promise((resolve, reject) => {
    child.on("error", reject).on("close", () => reject(new Error(`streamgauge exited: ${log}`)));
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      const found = patterns.map((pattern) => log.match(pattern)?.[1]);
      if (found.every(Boolean)) resolve(found);
    });
  });
  return { child, urls };
}

const LISTENING = /listening on (http:\/\/[\d.:]+)/;
const ADMIN = /metrics on (http:\/\/[\d.:]+)/;

async function startProxy(t, flags = [], adminAddress = ANY_PORT) {
  const sim = await start(t, ["sim", "--listen", ANY_PORT, "--token-time", "5ms", "--slots", "1"], [LISTENING]);
  const args = ["--upstream", sim.urls[0], "--listen", ANY_PORT, "--admin-listen", adminAddress, ...flags];
  const { child, urls } = await start(t, args, [LISTENING, ADMIN]);
  const send = (body, options) =>
    fetch(`${urls[0]}/v1/chat/completions`, { method: "POST", body: JSON.stringify(body), ...options });
  const chat = async (body, headers) => (await send(body, { headers })).text();
  return { child, url: urls[0], admin: urls[1], send, chat };
}

// `problems` collects script errors, policy violations and requests to anywhere else.
async function open(t, admin, options = {}) {
  const page = await browser.newPage({ viewport: DESKTOP, ...options });
  t.after(() => page.close());
  page.setDefaultTimeout(60_000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(`${admin}/`) || problems.push(request.url()));
  await page.goto(admin);
  return { page, problems };
}

const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const screenshot = (page, name) => page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
const overflow = (page) => page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);

// The second poll starts only after the first has been drawn.
async function nextDraw(page) {
  await page.waitForResponse("**/page.json");
  await page.waitForResponse("**/page.json");
}

test("the empty state says what to do, and gives way to the first request", async (t) => {
  const proxy = await startProxy(t);
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "#empty", "streamgauge demo");
  assert.equal(await page.isVisible("#board"), false);
  await screenshot(page, "empty");
  await page.setViewportSize(PHONE);
  assert.equal(await overflow(page), 0);

  await proxy.chat({ model: "first", max_tokens: 7, ...WITH_USAGE });
  await shows(page, "summary .name", "first");
  assert.equal(await page.isVisible("#empty"), false);
  assert.equal(await page.textContent("summary .tokens"), "7");
  assert.deepEqual(problems, []);
});

test("another workload has a row of its own, and moves no figure of generation", async (t) => {
  const proxy = await startProxy(t);
  const { page, problems } = await open(t, proxy.admin);
  const body = JSON.stringify({ model: "embedder", input: "a river" });
  await (await fetch(`${proxy.url}/v1/embeddings`, { method: "POST", body })).text();
  await shows(page, "#workloads tbody th", "Embeddings");
  const [requests, failed, firstOutput, median] = await page.locator("#workloads tbody td").allTextContents();
  assert.deepEqual([requests, failed, firstOutput], ["1", "0", "–"]);
  assert.match(median, /^[\d.]+ m?s$/);
  await shows(page, "#e2el_ms .figure", "no samples");
  assert.equal(await page.isVisible("#uncounted"), false);
  await screenshot(page, "workloads");
  await page.setViewportSize(PHONE);
  assert.equal(await overflow(page), 0);
  assert.deepEqual(problems, []);
});

test("figures and bars are those of the record", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ max_tokens: 60, messages: [{ content: "x".repeat(8000) }], ...WITH_USAGE });
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "summary", "completed");
  const { latest, summary } = await (await fetch(`${proxy.admin}/page.json`)).json();
  const [record] = latest;

  const [, value, unit] = (await page.textContent("#ttft_ms .figure")).match(/^([\d.]+) (m?s) median$/);
  assert.equal(Math.round(value * (unit === "s" ? 1000 : 1)), summary.ttft_ms.p50);
  const track = await page.locator(".track").boundingBox();
  const scale = await page.locator("#requests").evaluate((list) => list.style.getPropertyValue("--scale"));
  const ends = {
    wait: record.ttft_ms,
    output: record.last_output_ms,
    prefill: record.server.ttft_ms,
    decode: record.server.e2el_ms,
  };
  for (const [kind, ms] of Object.entries(ends)) {
    const { x, width } = await page.locator(`.track .${kind}`).boundingBox();
    assert.ok(Math.abs(x + width - track.x - (ms / scale) * track.width) < 1, `${kind} ends at ${ms} ms`);
  }
  assert.deepEqual(problems, []);
});

test("an unknown count is a dash, with advice", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ max_tokens: 3, stream: true });
  const { page } = await open(t, proxy.admin);
  await shows(page, "#uncounted", "1 of 1 requests had no token count");
  assert.equal(await page.textContent("summary .tokens"), "–");
  assert.match(await page.textContent("#itl_ms .figure"), /^– no samples/);
  assert.match(await page.textContent("#system .figure"), /^– /);
  await screenshot(page, "uncounted");
});

test("a model name stays text, and a long one breaks no layout", async (t) => {
  const proxy = await startProxy(t, ["--stall-after", "100ms"]);
  const model = `<img src=x><b>bold</b>&amp;${"W".repeat(80)}`;
  await proxy.chat({ model, max_tokens: 2, ...WITH_USAGE });
  const stalled = await proxy.send({ model, stream: true }, { headers: { "x-sim-stall": "1h" } });
  const { page, problems } = await open(t, proxy.admin, { viewport: PHONE });
  await shows(page, "#silences", "<img src=x>");
  await page.click("summary");
  assert.equal(await page.textContent("summary bdi"), model);
  assert.equal(await page.locator("img, bdi *, dd *").count(), 0);
  assert.equal(await overflow(page), 0);
  assert.deepEqual(problems, []);
  await stalled.body.cancel();
});

test("a stall shows while it lasts, before any request has finished", async (t) => {
  const proxy = await startProxy(t, ["--stall-after", "100ms"]);
  const { page } = await open(t, proxy.admin);
  const frozen = await proxy.send({ model: "frozen", stream: true }, { headers: { "x-sim-stall": "1h" } });
  await shows(page, "#silences", /frozen\s*silent for/);
  const queued = await proxy.send({ model: "queued", stream: true, max_tokens: 2 });
  await shows(page, "#silences", /waiting for/);
  assert.deepEqual(await page.locator("#open dd").allTextContents(), ["1", "1", "2"]);
  assert.equal(await page.title(), "2 stalled · streamgauge");
  await screenshot(page, "stalled");

  await frozen.body.cancel();
  await queued.text();
  await shows(page, "#outcomes", /cancelled/);
  await shows(page, "#stalled", "0");
  assert.equal(await page.title(), "streamgauge");
});

test("the list keeps the latest 50, and holds still for an open row or a pause", async (t) => {
  const proxy = await startProxy(t);
  const finish = (model) => proxy.chat({ model, max_tokens: 1 });
  const top = () => page.locator("summary bdi").first().textContent();
  await finish("oldest");
  const { page } = await open(t, proxy.admin);
  await page.locator("summary").press("Enter");
  await shows(page, "details dl", "chat, unstreamed");
  for (let n = 1; n <= 55; n++) await finish(`model-${n}`);
  await shows(page, "#outcomes", "56 requests");
  assert.equal(await top(), "oldest");

  await page.locator("summary").press("Enter");
  await shows(page, "summary", "model-55");
  const expected = Array.from({ length: 50 }, (_, n) => `model-${55 - n}`);
  assert.deepEqual(await page.locator("summary bdi").allTextContents(), expected);

  await page.click("#pause");
  await finish("newest");
  const { page: running } = await open(t, proxy.admin);
  await nextDraw(running);
  assert.deepEqual([await top(), await page.textContent("#status")], ["model-55", "Paused"]);
  await page.click("#pause");
  await shows(page, "summary", "newest");
});

test("it says when the proxy is gone, and recovers when one is back", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ max_tokens: 1 });
  const { page } = await open(t, proxy.admin);
  await shows(page, "#outcomes", "completed");
  proxy.child.kill("SIGKILL");
  await once(proxy.child, "exit");
  await shows(page, "#offline", "not answering");
  assert.equal(await page.textContent("#status"), "Offline");

  await startProxy(t, [], new URL(proxy.admin).host);
  await shows(page, "#empty", "No inference requests yet");
  assert.equal(await page.isVisible("#offline"), false);
});

test("the demo fills the page in both themes and at every width", async (t) => {
  const { urls } = await start(t, ["demo", "--listen", ANY_PORT, "--admin-listen", ANY_PORT], [ADMIN]);
  const { page, problems } = await open(t, urls[0]);
  for (const outcome of ["completed", "stream_error", "cancelled"]) await shows(page, "#outcomes", outcome);
  await page.locator("summary").nth(24).waitFor();
  assert.equal(await page.locator(".figure", { hasText: /^\d/ }).count(), 5);

  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.locator("body").evaluate((body) => `${body.computedStyleMap().get("background-color")}`));
    for (const viewport of [DESKTOP, { width: 700, height: 1000 }, PHONE]) {
      await page.setViewportSize(viewport);
      assert.equal(await overflow(page), 0, `${viewport.width}px`);
      await screenshot(page, `demo-${colorScheme}-${viewport.width}`);
    }
  }
  assert.equal(backgrounds.size, 2);
  assert.deepEqual(problems, []);
});
