#!/usr/bin/env python3
"""Times `streamgauge report` on a small and a large request log, beside `wc -l` on the same file.

    cargo build --release && benches/report.py target/release/streamgauge

The large log takes 1.6 GB in TMPDIR. Name several binaries to compare them.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

DISTINCT = 100_000
ROUNDS = 3
EXAMPLES = Path(__file__).parent.parent / "tests/data/requests.jsonl"


def records() -> bytes:
    """An hour of traffic on three models, in the proxy's layout."""
    template = json.loads(EXAMPLES.read_text().splitlines()[0])
    chance = random.Random(1)
    lines = []
    for number in range(DISTINCT):
        arrival = datetime(2026, 1, 31, tzinfo=UTC) + timedelta(hours=number / DISTINCT)
        ttft, itl, tokens = (
            chance.lognormvariate(5, 1),
            chance.lognormvariate(3, 0.5),
            chance.randint(2, 2000),
        )
        e2el = ttft + itl * (tokens - 1)
        times = dict.fromkeys(["ttft_ms", "first_answer_ms"], ttft)
        times |= dict.fromkeys(["last_output_ms", "e2el_ms", "completion_ms", "duration_ms"], e2el)
        times |= {
            "itl_ms": itl,
            "longest_gap_ms": 3 * itl,
            "tokens_per_second": 1000 * tokens / e2el,
        }
        record = template | {key: round(value, 3) for key, value in times.items()}
        record |= dict.fromkeys(["output_events", "output_tokens", "usage_tokens"], tokens)
        record |= {
            "started_at": arrival.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "model": f"example/model-{chance.randrange(3)}",
            "concurrency": chance.randint(1, 256),
            "trace_id": chance.randbytes(16).hex(),
            "response_id": "chatcmpl-" + chance.randbytes(16).hex(),
        }
        lines.append(json.dumps(record, separators=(",", ":")) + "\n")
    return "".join(lines).encode()


def run(*command: str) -> tuple[float, float, bytes]:
    """Seconds, peak MiB and output."""
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        # The kernel's own figure for a child includes this process's memory, from before the exec.
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
            time.sleep(0.01)
        if process.returncode:
            sys.exit(f"{command[0]} failed")
        output.seek(0)
        return time.monotonic() - start, peak / 1024, output.read()


def measure(binary: str, log: str, count: int) -> str:
    rates, ratios, peaks = [], [], []
    for _ in range(ROUNDS):
        reading, _, _ = run("wc", "-l", log)
        seconds, peak, output = run(binary, "report", "--json", "--slo", "ttft=1s,itl=50ms", log)
        if json.loads(output)["all"]["requests"] != count:
            sys.exit("the report lost records")
        rates.append(count / seconds / 1000)
        ratios.append(seconds / reading)
        peaks.append(peak)
    rate = f"{statistics.median(rates):.0f} ({min(rates):.0f} to {max(rates):.0f})"
    return f"| {binary} | {count:,} | {rate} | {statistics.median(ratios):.1f} | {max(peaks):.0f} |"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    block = records()
    print("| Binary | Records | Thousand a second | Time over wc's | Peak MiB |")
    print("|---|---|---|---|---|")
    for count in (DISTINCT, 2_000_000):
        with tempfile.NamedTemporaryFile() as log:
            log.writelines([block] * (count // DISTINCT))
            log.flush()
            os.fsync(log.fileno())
            for binary in sys.argv[1:]:
                print(measure(binary, log.name, count), flush=True)


if __name__ == "__main__":
    main()
