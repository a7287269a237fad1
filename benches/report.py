#!/usr/bin/env python3
"""Times `streamgauge report` on up to ten million records, and gives its peak memory.

    cargo build --release && benches/report.py target/release/streamgauge

The largest log takes about 10 GB in TMPDIR. Name several binaries to compare them.
SIZES=1000,2000 chooses other sizes, and FLAGS="--by conversation" adds to the command.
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
from typing import IO

DISTINCT = 100_000
ROUNDS = 3
SIZES = [int(size) for size in os.environ.get("SIZES", "100000,1000000,10000000").split(",")]
FLAGS = os.environ.get("FLAGS", "").split()
START = datetime(2026, 1, 31, tzinfo=UTC)
EXAMPLES = Path(__file__).parent.parent / "tests/data/requests.jsonl"


def records() -> list[bytes]:
    """An hour of traffic on three models. `write_log` fills in each HOUR and SERIAL."""
    template = json.loads(EXAMPLES.read_text().splitlines()[0])
    chance = random.Random(1)
    lines = []
    for number in range(DISTINCT):
        arrival = START + timedelta(hours=number / DISTINCT)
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
            "started_at": arrival.strftime("HOUR:%M:%S.%fZ"),
            "model": f"example/model-{chance.randrange(3)}",
            "concurrency": chance.randint(1, 256),
            "trace_id": chance.randbytes(16).hex(),
            "response_id": "chatcmpl-" + chance.randbytes(16).hex(),
            "id": f"SERIAL{number:08x}",
            "instance": f"replica-{number % 4}",
            "labels": {"team": f"team-{number // 4 % 5}"},
            "conversation": f"SERIAL{number - number % 4:08x}",
            "prompt_bytes": chance.randint(100, 100_000),
            "reusable_share": round(chance.random(), 3),
        }
        end_ms = number * 3.6e6 / DISTINCT + e2el
        lines.append((end_ms, json.dumps(record, separators=(",", ":")) + "\n"))
    # A proxy writes each record when its request ends.
    return [line.encode() for _, line in sorted(lines)]


def write_log(log: IO[bytes], hour: list[bytes], count: int) -> None:
    """Repeats the hour with new times and ids, since a request that is read twice counts once."""
    for serial, written in enumerate(range(0, count, DISTINCT)):
        start = (START + timedelta(hours=serial)).strftime("%Y-%m-%dT%H").encode()
        log.write(
            b"".join(hour[: count - written])
            .replace(b"HOUR", start)
            .replace(b"SERIAL", b"%08x" % serial)
        )
    log.flush()
    os.fsync(log.fileno())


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
    times, rates, ratios, peaks = [], [], [], []
    for _ in range(ROUNDS):
        reading, _, _ = run("wc", "-l", log)
        seconds, peak, output = run(
            binary, "report", "--json", "--slo", "ttft=1s,itl=50ms", *FLAGS, log
        )
        if json.loads(output)["all"]["requests"] != count:
            sys.exit("the report lost records")
        times.append(seconds)
        rates.append(count / seconds / 1000)
        ratios.append(seconds / reading)
        peaks.append(peak)
    rate = f"{statistics.median(rates):.0f} ({min(rates):.0f} to {max(rates):.0f})"
    seconds, ratio = statistics.median(times), statistics.median(ratios)
    return f"| {binary} | {count:,} | {seconds:.1f} | {rate} | {ratio:.1f} | {max(peaks):.0f} |"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    hour = records()
    print("| Binary | Records | Seconds | Thousand a second | Time over wc's | Peak MiB |")
    print("|---|---|---|---|---|---|")
    for count in SIZES:
        with tempfile.NamedTemporaryFile() as log:
            write_log(log, hour, count)
            for binary in sys.argv[1:]:
                print(measure(binary, log.name, count), flush=True)


if __name__ == "__main__":
    main()
