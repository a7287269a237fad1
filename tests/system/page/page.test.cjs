// The live page in Chromium, served by the real binary. Start it with tests/system/page/run.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");
const path = require("node:path");
const { createInterface } = require("node:readline");
const { after, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const ANY_PORT = "127.0.0.1:0";
const PHONE = { width: 360, height: 780 };
const DESKTOP = { width: 1280, height: 800 };
const FEED = /\/page\.json/;
const ROWS = "#requests tbody tr";
const TEAMS = ["--label", "team=header:X-Team"];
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
  return { child, sim: sim.child, url: urls[0], admin: urls[1], send, chat };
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
const texts = (page, selector) => page.locator(selector).allTextContents();
const screenshot = (page, name, options) =>
  page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`), ...options });
const overflow = (page) =>
  page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);

// Each poll replaces what is inside a region, and a node that was found a moment ago may be gone. So this finds and
// measures in one step.
const box = (page, selector) =>
  page.locator("body").evaluate((body, wanted) => body.querySelector(wanted).getBoundingClientRect(), selector);

// The second poll starts only after the first has been drawn.
async function nextDraw(page) {
  await page.waitForResponse(FEED);
  await page.waitForResponse(FEED);
}

test("the empty state says what to do, and gives way to the first request", async (t) => {
  const proxy = await startProxy(t);
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "#empty", "streamgauge demo");
  assert.equal(await page.isVisible("#board"), false);
  await shows(page, "#empty pre", `curl -N ${proxy.url}/v1/`);
  await screenshot(page, "empty");
  await page.setViewportSize(PHONE);
  assert.equal(await overflow(page), 0);

  await proxy.chat({ model: "first", max_tokens: 7, ...WITH_USAGE });
  await shows(page, ROWS, "first");
  assert.equal(await page.isVisible("#empty"), false);
  assert.equal(await page.textContent("td.tokens"), "7");
  assert.deepEqual(problems, []);
});

test("another workload has a row of its own, and moves no figure of generation", async (t) => {
  const proxy = await startProxy(t);
  const { page, problems } = await open(t, proxy.admin);
  const body = JSON.stringify({ model: "embedder", input: "a river" });
  await (await fetch(`${proxy.url}/v1/embeddings`, { method: "POST", body })).text();
  await shows(page, "#workloads td", "Embeddings");
  const [, requests, failed, firstOutput, median] = await page.locator("#workloads tbody td").allTextContents();
  assert.deepEqual([requests, failed, firstOutput], ["1", "0", "–"]);
  assert.match(median, /^[\d.]+ m?s$/);
  await shows(page, "#e2el_ms .figure", "no samples");
  assert.equal(await page.textContent("#groups tbody td:nth-child(8)"), median);
  assert.equal(await page.isVisible("#uncounted"), false);
  await screenshot(page, "workloads");
  await page.setViewportSize(PHONE);
  assert.equal(await overflow(page), 0);
  assert.equal(await page.isVisible("#groups tbody td:nth-child(8)"), true);
  assert.deepEqual(problems, []);
});

test("figures and bars are those of the record", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ max_tokens: 60, messages: [{ content: "x".repeat(8000) }], ...WITH_USAGE });
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, ROWS, "completed");
  const { latest, summary } = await (await fetch(`${proxy.admin}/page.json`)).json();
  const [record] = latest;

  const [, value, unit] = (await page.textContent("#ttft_ms .figure")).match(/^([\d.]+) (m?s) median$/);
  assert.equal(Math.round(value * (unit === "s" ? 1000 : 1)), summary.ttft_ms.p50);
  const track = await box(page, ".track div");
  const scale = await page.locator("#requests table").evaluate((list) => list.style.getPropertyValue("--scale"));
  const ends = {
    wait: record.ttft_ms,
    output: record.last_output_ms,
    prefill: record.server.ttft_ms,
    decode: record.server.e2el_ms,
  };
  for (const [kind, ms] of Object.entries(ends)) {
    const { x, width } = await box(page, `.track .${kind}`);
    assert.ok(Math.abs(x + width - track.x - (ms / scale) * track.width) < 1, `${kind} ends at ${ms} ms`);
  }
  assert.deepEqual(problems, []);
});

test("an unknown count is a dash, with advice", async (t) => {
  const proxy = await startProxy(t, ["--tokenizer", "none"]);
  await proxy.chat({ max_tokens: 3, stream: true });
  const { page } = await open(t, proxy.admin);
  await shows(page, "#uncounted", "1 of 1 requests had no token count");
  assert.equal(await page.isVisible("#ask-for-counts"), true);
  assert.equal(await page.textContent("td.tokens"), "–");
  assert.match(await page.textContent("#itl_ms .figure"), /^– no samples/);
  assert.match(await page.textContent("#system .figure"), /^– /);
  await screenshot(page, "uncounted");
});

test("a stream that asked for usage and was cancelled brings no advice, and a blank name shows", async (t) => {
  const proxy = await startProxy(t);
  const { page } = await open(t, proxy.admin);
  const reply = await proxy.send({ model: " ", ...WITH_USAGE }, { headers: { "x-sim-stall": "1h" } });
  await shows(page, "#generating", "1");
  await reply.body.cancel();
  await page.locator("#broke-off").waitFor();
  assert.equal(await page.isVisible("#ask-for-counts"), false);
  assert.deepEqual(await texts(page, `${ROWS} bdi, #groups bdi`), ["(blank)", "(blank)"]);
});

test("each team has its cache's shares, misses and cost, and a turn leads to the one before", async (t) => {
  const proxy = await startProxy(t, TEAMS);
  const converse = async (team, systems, options) => {
    const messages = [];
    for (const system of systems) {
      messages.push({ role: "user", content: `${team} asks ${messages.length}. `.repeat(100) });
      const body = { messages: [{ role: "system", content: system }, ...messages], max_tokens: 2, ...options };
      await proxy.chat(body, { "x-team": team });
      messages.push({ role: "assistant", content: `${team} hears ${messages.length}.` });
    }
  };
  await converse("steady", ["same", "same"], WITH_USAGE);
  await converse("counted", ["noon", "dusk"], WITH_USAGE);
  await converse("silent", ["dawn", "late"], { stream: true });
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "#outcomes", "6 requests");
  const row = async (team) => (await texts(page, `#cache tr:has-text("${team}") td`)).slice(1).join("|");
  assert.match(await row("steady"), /^3\d\.\d%mean .*\|3\d\.\d%mean .*\|none seen\|–\|0$/);
  assert.match(await row("counted"), /^0\.0%mean .*\|0\.0%mean .*\|1 prompt_changed\|4\d\d tokens\|0$/);
  assert.match(await row("silent"), /^0\.0%mean .*\|–\|1 prompt_changed\|1\.\d+ kB\|0$/);

  await page.selectOption("#show", "missed");
  assert.equal(await page.locator(ROWS).count(), 2);
  await page.click(`${ROWS} button`);
  await shows(page, "#verdict", /sent before, first in system, so \d+\.\d% of its prompt was read again/);
  await screenshot(page, "miss");
  const fact = (name) => page.textContent(`dialog dt:text-is("${name}") + dd`);
  const conversation = await fact("Conversation");
  await page.click("#verdict button");
  assert.equal(await fact("Id"), conversation);
  assert.deepEqual(problems, []);
});

test("a model name and a label stay text, and long ones break no layout", async (t) => {
  const proxy = await startProxy(t, ["--stall-after", "100ms", ...TEAMS]);
  const model = `<img src=x><b>bold</b>&amp;${"W".repeat(36)}`;
  await proxy.chat({ model, max_tokens: 2, ...WITH_USAGE }, { "x-team": model });
  const stalled = await proxy.send({ model, stream: true }, { headers: { "x-sim-stall": "1h" } });
  const { page, problems } = await open(t, proxy.admin, { viewport: PHONE });
  await shows(page, "#silences", "<img src=x>");
  await page.click(`${ROWS} button`);
  assert.deepEqual(await texts(page, `${ROWS} bdi, #groups bdi, dialog h2`), [model, model, model]);
  assert.ok((await texts(page, "dialog dd")).includes(model));
  assert.equal(await page.locator("img, bdi *, small *, dialog dd *").count(), 0);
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

test("the stall card and an open request's dialog stay live while they are in use", async (t) => {
  const proxy = await startProxy(t, ["--stall-after", "100ms"]);
  const stall = (model) => proxy.send({ model, stream: true }, { headers: { "x-sim-stall": "1h" } });
  const { page, problems } = await open(t, proxy.admin, { viewport: PHONE });
  const first = await stall("first");
  await shows(page, "#status", "1 stalled");
  await screenshot(page, "stalled-phone");
  await page.fill("#search", "first");
  await shows(page, ROWS, "open");

  await page.hover("#silences button");
  const second = await stall("second");
  await shows(page, "#silences", /first\s*silent for.*second\s*waiting for/);
  await page.mouse.down();
  await nextDraw(page);
  await page.mouse.up();
  await shows(page, "#verdict", "It has not ended yet");
  await second.body.cancel();
  await first.body.cancel();
  await shows(page, "#verdict", "The client left first");

  await page.keyboard.press("Escape");
  await shows(page, "#stalled", "0");
  assert.equal(await page.locator("#open.bad, #open .alarm").count(), 0);
  assert.match(await page.textContent(":focus"), /^first\s*ended: cancelled/);
  assert.deepEqual(problems, []);
});

test("an open stream's freeze stays on the timeline after it has resumed", async (t) => {
  const upstream = http.createServer().listen(0, "127.0.0.1");
  await once(upstream, "listening");
  t.after(() => upstream.close().closeAllConnections());
  const addresses = ["--upstream", `http://127.0.0.1:${upstream.address().port}`, "--listen", ANY_PORT];
  const { urls } = await start(t, [...addresses, "--admin-listen", ANY_PORT], [LISTENING, ADMIN]);
  const { page } = await open(t, urls[1]);
  fetch(`${urls[0]}/v1/completions`, { method: "POST", body: '{"stream":true}' }).catch(() => {});
  const [, reply] = await once(upstream, "request");
  reply.writeHead(200, { "content-type": "text/event-stream" });

  // Each output is followed by silence, so the second gap that is drawn is the present one.
  const gaps = page.locator("#timeline .bar.open .gap");
  for (const index of [0, 1]) {
    reply.write('data: {"choices":[{"text":"word"}]}\n\n');
    await gaps.nth(index).waitFor();
  }
  await page.click("#timeline .bar.open");
  await shows(page, "dialog dl", /Longest gap.*Silent for/);
});

test("each model and team has its own figures, which filter and sort the requests", async (t) => {
  const proxy = await startProxy(t, TEAMS);
  await proxy.chat({ model: "fast", max_tokens: 40, ...WITH_USAGE }, { "x-team": "chat" });
  await proxy.chat({ model: "slow", max_tokens: 4, ...WITH_USAGE }, { "x-team": "batch", "x-sim-stall": "2s" });
  await proxy.chat({ model: "fast", max_tokens: 40, ...WITH_USAGE }, { "x-team": "batch" });
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "#outcomes", "3 requests");
  assert.deepEqual(await texts(page, "#groups tbody :is(bdi, td:nth-child(2))"), ["batch", "2", "chat", "1"]);

  await page.selectOption("#span", "5 min");
  await page.click("#groupings >> text=model");
  await page.click("#groups th >> text='ITL'");
  assert.deepEqual(await texts(page, "#groups bdi"), ["slow", "fast"]);
  await page.click("#requests th >> text='ITL'");
  assert.deepEqual(await texts(page, `${ROWS} bdi`), ["slow", "fast", "fast"]);
  await page.click("#groups button >> text=fast");
  assert.deepEqual(await texts(page, `${ROWS} bdi`), ["fast", "fast"]);
  assert.equal(await page.locator("#timeline .bar.faint").count(), 1);
  await page.fill("#search", "BATCH");
  assert.deepEqual(await texts(page, `${ROWS} .name`), ["fast batch"]);
  await page.click("#filters button");
  assert.deepEqual(await texts(page, `${ROWS} .name`), ["slow batch", "fast batch"]);
  assert.deepEqual(problems, []);
});

test("stalled streams are named in full before any head, and unstreamed requests never stall", async (t) => {
  const silent = http.createServer().listen(0, "127.0.0.1");
  await once(silent, "listening");
  t.after(() => silent.close().closeAllConnections());
  const addresses = ["--upstream", `http://127.0.0.1:${silent.address().port}`, "--listen", ANY_PORT];
  const { urls } = await start(
    t,
    [...addresses, "--admin-listen", ANY_PORT, "--stall-after", "100ms"],
    [LISTENING, ADMIN],
  );
  const send = (body) =>
    fetch(`${urls[0]}/v1/chat/completions`, { method: "POST", body: JSON.stringify(body) }).catch(() => {});
  const { page } = await open(t, urls[1]);
  for (let n = 0; n < 25; n++) send({ model: "unstreamed" });
  await shows(page, "#waiting", "25");
  const model = "meta-llama/Meta-Llama-3.1-8B-Instruct";
  for (let n = 0; n < 26; n++) send({ model, stream: true });
  await shows(page, "#silences", "and 6 more");
  await shows(page, "#stalled", "26");
  assert.equal(await page.locator("#silences bdi").first().textContent(), model);
  for (const viewport of [DESKTOP, PHONE]) {
    await page.setViewportSize(viewport);
    assert.ok(await page.$eval("#silences", (list) => list.querySelector("bdi").scrollWidth <= list.clientWidth));
  }
});

test("the list holds still under the pointer, the keyboard and a pause", async (t) => {
  const proxy = await startProxy(t);
  const finish = (model) => proxy.chat({ model, max_tokens: 1 });
  const top = () => page.locator(`${ROWS} bdi`).first().textContent();
  await finish("oldest");
  const { page } = await open(t, proxy.admin);
  await page.hover(ROWS);
  for (let n = 1; n <= 55; n++) await finish(`model-${n}`);
  await shows(page, "#outcomes", "56 requests");
  await page.mouse.down();
  await page.mouse.up();
  assert.equal(await page.textContent("dialog h2"), "oldest");

  await page.click("#close");
  await page.click("h1");
  await shows(page, ROWS, "model-55");
  assert.deepEqual(
    await texts(page, `${ROWS} bdi`),
    Array.from({ length: 50 }, (_, n) => `model-${55 - n}`),
  );

  // Until a key has been pressed, the browser takes a focus for the mouse's, which does not hold the list.
  await page.keyboard.press("Tab");
  await page.locator(`${ROWS} button`).first().press("ArrowDown");
  await finish("later");
  await shows(page, "#outcomes", "57 requests");
  await page.keyboard.press("Enter");
  assert.equal(await page.textContent("dialog h2"), "model-54");
  await page.keyboard.press("Escape");
  await page.keyboard.press("End");
  assert.match(await page.textContent(":focus"), /^model-6 /);
  assert.ok((await page.locator("#pause").boundingBox()).y >= 0);

  await page.click("#pause");
  const last = await top();
  await finish("newest");
  const { page: running } = await open(t, proxy.admin);
  await nextDraw(running);
  assert.deepEqual([await top(), await page.textContent("#status")], [last, "Paused"]);
  await page.click("#pause");
  await shows(page, ROWS, "newest");
});

test("a failure can be found after hundreds of requests, and says why it failed", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ model: "broken", stream: true }, { "x-sim-scenario": "error" });
  proxy.sim.kill("SIGKILL");
  await once(proxy.sim, "exit");
  for (let n = 0; n < 220; n++) await proxy.chat({ model: "broken" });
  const { page } = await open(t, proxy.admin);
  await page.locator(`${ROWS} button`).first().click();
  await shows(page, "#verdict", /No answer came.*refused the connection/);
  await page.click("#close");

  await page.click("#outcomes button >> text='stream_error'");
  await page.click(`${ROWS} button`);
  await shows(page, "#verdict", /answered 200, and then reported an error/);
  await page.click("#close");
  await page.click("#terms summary");
  await shows(page, "#terms dd", "95%");
});

test("one request's throughput figures agree, and after five idle minutes its row says how old it is", async (t) => {
  const proxy = await startProxy(t);
  await proxy.chat({ max_tokens: 9, ...WITH_USAGE });
  const { page } = await open(t, proxy.admin);
  await shows(page, "#system .tail", /^9 tokens in /);
  await shows(page, "#system .axis", "peak 9 in 5 s");
  assert.equal(await page.isVisible("#idle"), false);

  const feed = await (await fetch(`${proxy.admin}/page.json`)).json();
  await page.route(FEED, (route) => route.fulfill({ json: { ...feed, now_ms: feed.now_ms + 420_000 } }));
  await shows(page, "#idle", "The last one ended 7 min ago");
  await shows(page, ROWS, "7 min ago");
});

test("a freeze is drawn under the prompt that caused it, and leads to it", async (t) => {
  const proxy = await startProxy(t, TEAMS);
  for (const team of ["batch", "chat"]) await proxy.chat({ max_tokens: 2, ...WITH_USAGE }, { "x-team": team });
  const { page, problems } = await open(t, proxy.admin);
  await shows(page, "#outcomes", "2 requests");

  // On a made-up clock, the prompt is read from 15 s ago until 10 s ago.
  const feed = await (await fetch(`${proxy.admin}/page.json`)).json();
  const [culprit, victim] = feed.kept.added;
  const ago = (ms) => new Date(feed.now_ms - ms).toISOString();
  const lasting = (ms) => ({ last_output_ms: ms, e2el_ms: ms, duration_ms: ms });
  const caused = { interrupted_others_ms: 5000 };
  const lost = { interrupted_ms: 5000 };
  Object.assign(culprit, lasting(6000), caused, { started_at: ago(15_000), ttft_ms: 5000, server: null });
  Object.assign(victim, lasting(15_000), lost, { started_at: ago(20_000), interrupted_by: culprit.id });
  Object.assign(victim, { longest_gap_at_ms: 5000, longest_gap_ms: 5000, interrupted_others_ms: 30 });
  const finding = (team) => ({ kind: "interference", text: team, from: ago(15_000), to: ago(0), labels: { team } });
  feed.findings.list = [finding("batch"), finding("chat"), finding("gone")];
  await page.route(FEED, (route) => route.fulfill({ json: feed }));

  await shows(page, "#findings", "gone");
  const prompt = await box(page, "#timeline .bar .culprit");
  const gap = await box(page, "#timeline .bar .gap");
  const link = await box(page, "#timeline .link");
  assert.ok(Math.abs(prompt.left - gap.left) < 1 && Math.abs(prompt.right - gap.right) < 1);
  assert.ok(Math.abs(link.left - gap.right) < 1 && link.top < prompt.bottom && link.bottom > gap.top);
  assert.equal(await page.locator("#timeline .bar .culprit").count(), 1);
  await screenshot(page, "freeze");

  await page.click(`#timeline [data-key="${victim.id}"]`);
  await page.click("#verdict button >> text=team batch");
  await shows(page, "#verdict", "Its prompt held up other streams for 5 s");

  // A finding leads to a request of the team that it names, though another team has a worse one.
  await page.click("#close");
  assert.equal(await page.locator("#findings button").count(), 2);
  await page.click("#findings li:has-text('chat') button");
  await shows(page, "dialog dd", victim.id);
  assert.deepEqual(problems, []);
});

test("it tells a hung engine, a drain and a proxy that hangs from being live", async (t) => {
  const proxy = await startProxy(t, ["--hang-after", "500ms", "--drain-delay", "0s"]);
  const { page } = await open(t, proxy.admin);
  await shows(page, "#status", "Live");
  await page.click("#pause");
  proxy.child.kill("SIGSTOP");
  await page.click("#pause");
  assert.equal(await page.textContent("#status"), "Connecting");
  await shows(page, "#status", "Offline");
  proxy.child.kill("SIGCONT");

  const frozen = await proxy.send({ model: "frozen", stream: true }, { headers: { "x-sim-stall": "1h" } });
  await shows(page, "#hung", "The engine is hung");
  assert.equal(await page.title(), "Engine hung · streamgauge");
  proxy.child.kill("SIGTERM");
  await shows(page, "#status", "Draining");
  await screenshot(page, "hung");
  await frozen.body.cancel();
});

test("it says when the proxy is gone, and recovers when one is back without its label", async (t) => {
  const proxy = await startProxy(t, TEAMS);
  await proxy.chat({ max_tokens: 1 }, { "x-team": "chat" });
  const { page } = await open(t, proxy.admin);
  await page.click("#groups tbody button");
  proxy.child.kill("SIGKILL");
  await once(proxy.child, "exit");
  await shows(page, "#offline", "not answering");
  assert.equal(await page.textContent("#status"), "Offline");

  const next = await startProxy(t, [], new URL(proxy.admin).host);
  await shows(page, "#empty", "No inference requests yet");
  assert.equal(await page.isVisible("#offline"), false);
  await page.mouse.move(0, 0);
  await next.chat({ model: "unlabelled", max_tokens: 1 });
  await shows(page, "#groups tbody", "unlabelled");
  await shows(page, ROWS, "unlabelled");
});

// The demo's traffic is random. A request of team chat that arrives with a long prompt shares the blame, and a culprit
// may still be open. So no row is known in advance to be a victim's, and the records have to say which is.
async function finishedFreeze(page, admin) {
  for (;;) {
    const records = (await (await fetch(`${admin}/page.json`)).json()).kept.added;
    await nextDraw(page);
    for (const victim of records.toSorted((a, b) => b.interrupted_ms - a.interrupted_ms)) {
      const culprit = records.find(({ id }) => id === victim.interrupted_by);
      if (culprit?.labels.team === "batch") return { victim, culprit };
    }
  }
}

test("the demo shows its noisy neighbour in both themes and at every width", { timeout: 180_000 }, async (t) => {
  const { urls } = await start(t, ["demo", "--listen", ANY_PORT, "--admin-listen", ANY_PORT], [ADMIN]);
  const { page, problems } = await open(t, urls[0]);
  for (const outcome of ["completed", "stream_error", "cancelled"]) await shows(page, "#outcomes", outcome);
  await page.locator(ROWS).nth(24).waitFor();
  await shows(page, "#findings .found", "team batch");
  await shows(page, "#cache tr", /^agents.*prompt_changed/);
  await page.locator("#timeline .link").first().waitFor();
  await page.locator("#timeline .bar .gap").first().waitFor();
  await page.locator("#timeline .bar.open").first().waitFor();
  assert.equal(await page.locator(".figure", { hasText: /^\d/ }).count(), 5);

  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(
      await page.locator("body").evaluate((body) => `${body.computedStyleMap().get("background-color")}`),
    );
    for (const viewport of [DESKTOP, { width: 700, height: 1000 }, PHONE]) {
      await page.setViewportSize(viewport);
      assert.equal(await overflow(page), 0, `${viewport.width}px`);
      await screenshot(page, `demo-${colorScheme}-${viewport.width}`, { fullPage: true });
    }
  }
  assert.equal(backgrounds.size, 2);

  await page.click("#findings li:has-text('team batch') button");
  await shows(page, "#verdict", "Its prompt held up other streams");
  await page.click("#close");

  await page.click("#findings li:has-text('Cache misses') button");
  await shows(page, "dialog dd", "agents");
  await shows(page, "#verdict", "prompt_changed");
  await page.click("#close");
  await page.mouse.move(0, 0);

  const { victim, culprit } = await finishedFreeze(page, urls[0]);
  await page.selectOption("#show", "interrupted");
  await page.fill("#search", victim.id);
  await page.click(`${ROWS} [data-key="${victim.id}"]`);
  await screenshot(page, "victim");
  await page.click("#verdict button >> text=team batch");
  await shows(page, "dialog dd", culprit.id);
  await shows(page, "#verdict", "Its prompt held up other streams");
  assert.deepEqual(problems, []);
});
