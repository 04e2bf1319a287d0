"""The names of span attributes that more than one module writes or reads."""

# These are the ones that an integration may use. The rest are the core's and the playground's.
__all__ = ["CONVERSATION", "ENTITY_INPUT", "ENTITY_OUTPUT", "EVENT", "EVENT_ID", "TOOL_CALL_ID", "USER"]

TOOLS = "ai.prompt.tools"
TOOLS_SOURCE = "ai.prompt.tools.source"
TOOL_CHOICE = "ai.prompt.toolChoice"
TOOLS_CAPTURE = "raindrop.tools.capture"  # exact, carried, catalog, override or mirrored
TOOLS_DIGEST = "raindrop.tools.digest"
TOOLS_UNKNOWN = "raindrop.tools.unknown"  # why the list is absent
TOOLS_CALLED = "raindrop.tools.called"  # the names that the model called, in order; absent if it called none
MCP_LISTINGS = "raindrop.mcp.listings"  # the ids of the MCP listings that the process held, with spaces between them
ABOUT_TOOLS = (TOOLS_SOURCE, TOOL_CHOICE, TOOLS_CAPTURE, TOOLS_DIGEST, TOOLS_UNKNOWN, MCP_LISTINGS)
WITHHELD = "raindrop.content.withheld"  # tools, messages or all
SHED = "raindrop.content.shed"  # what a span too large for its destination left out
EDITED = "raindrop.content.edited"  # true if a scrub, a length limit or a callback changed the messages or the tools
BEYOND_LIMITS = (TOOLS, *ABOUT_TOOLS, SHED)  # no limit on attributes cuts or evicts these

FORMAT = "raindrop.request.format"
BODY = "raindrop.request.body"
URL_PATH = "url.path"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
STATUS_CODE = "http.response.status_code"
REQUEST_HEADER = "http.request.header."  # followed by the header's name; the value is an array
RECORDED_HEADERS = ("anthropic-version", "anthropic-beta")  # a replay needs these, and no other header is recorded
OUTCOME = "raindrop.call.outcome"  # complete, incomplete, cancelled, failed or submitted
CACHE_HIT = "raindrop.call.cache_hit"
REPLAY_OF = "raindrop.replay.source"  # on a replay: the span id of its source in hex, or "" if it has none
ERROR_TYPE = "error.type"

OPERATION = "gen_ai.operation.name"
MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
STOP_SEQUENCES = "gen_ai.request.stop_sequences"
FINISH_REASONS = "gen_ai.response.finish_reasons"
SYSTEM = "gen_ai.system_instructions"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
AGENT_NAME = "gen_ai.agent.name"
OPENING = (OPERATION, PROVIDER, REQUEST_MODEL, SERVER_ADDRESS, SERVER_PORT)  # a sampler is given at least these
TOOL_CALL_ID = "gen_ai.tool.call.id"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
LONG_WRITE_TOKENS = "raindrop.usage.cache_write_1h.input_tokens"  # those cache writes that are kept for an hour
BILLING = "raindrop.billing."  # followed by a count that has a price of its own, or by a term such as `service_tier`

MCP_METHOD = "mcp.method.name"
MCP_SERVER = "raindrop.mcp.server.name"
MCP_VERSION = "raindrop.mcp.server.version"
MCP_LISTING = "raindrop.mcp.listing"  # on a listing's span: its id, a hash of the server and the tools
MCP_TOOLS = "raindrop.mcp.tools"  # on a listing's span: a JSON array of canonical documents
MCP_IS_ERROR = "raindrop.mcp.is_error"  # on a tool's span

SPAN_KIND = "traceloop.span.kind"  # workflow, agent, task or tool; model spans have none
ENTITY_NAME = "traceloop.entity.name"
ENTITY_VERSION = "traceloop.entity.version"
ENTITY_INPUT = "traceloop.entity.input"
ENTITY_OUTPUT = "traceloop.entity.output"
ASSOCIATION = "traceloop.association.properties."
USER = ASSOCIATION + "user_id"
EVENT = ASSOCIATION + "event"
EVENT_ID = ASSOCIATION + "event_id"
CONVERSATION = ASSOCIATION + "convo_id"
