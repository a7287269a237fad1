"""What the figures mean, for the dashboards and the rules alike."""

REPLICA = "namespace, pod, instance"

POOLING_APIS = "embeddings|rerank|classify"
OTHER_APIS = f"{POOLING_APIS}|transcription|speech"
# The counter of requests has every workload. The histograms and gauges need no such filter.
GENERATION = f'api!~"{OTHER_APIS}"'

# TGI and TEI give 424 when their engine fails. Any other 4xx but 408 and 429 is the client's
# mistake, and a cancellation is the client's choice.
FAILING_CODE = 'code=~"408|424|429|5.."'
FAILURES = (
    'outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"',
    f'outcome="http_error", {FAILING_CODE}',
)

TOKEN_RATE = "suffix: tok/s"
TIME_RATE = "suffix: s/s"

TTFT = "From a request's arrival to its first answer, reasoning or tool-call output. Streams only."
ITL = (
    "For each completed stream, (last output - first output) / (output tokens - 1),"
    " less reasoning tokens that were never streamed. Other tools call it TPOT."
)
E2EL = (
    "From a request's arrival to its last output, or to the end of an unstreamed body."
    " Completed requests only."
)
USER_TPS = "For each completed request, output tokens / E2EL: the rate that one user sees."
SYSTEM_TPS = "Output tokens a second, over all selected requests whose token count is known."
FAILED = (
    "Requests that ended incomplete, stream_error, malformed, upstream_error or timeout, or with"
    " status 408, 424, 429 or 5xx, as a share of all. Other 4xx statuses and cancellations are"
    " not failures."
)
GOOD = "A request is good if it completes within every limit of --slo."
CACHED = (
    "Input tokens read from the server's cache, as a share of those in replies that report it."
    " When it falls, TTFT rises for prompts of the same size."
)
INTERRUPTED = (
    "Seconds that streams lost to other requests' prefill, each second. It is inferred from"
    " timing, and counted as a request ends."
)
HUNG = "Engines on which streamed requests have waited for --hang-after with no output at all."

# What a panel says in place of "No data".
NO_PROXY = "No proxy was scraped"
NO_REQUESTS = "No such requests in this time"
NO_STREAMS = "No streams in this time, or no histograms stored"
NO_COMPLETED = "No completed requests, or no histograms stored"
NO_TOKENS = "No token counts: turn on usage, or set --tokenizer"
NO_PACE = "No streams with token counts: turn on usage, or set --tokenizer"
NO_SLO = "No requests judged: is --slo set?"
NO_CACHE = "No reply reported cached tokens"
NOT_COMPACT = " (--metrics compact leaves this out)"
