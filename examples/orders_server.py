"""A tea shop's MCP server, in two releases: python examples/orders_server.py [1.0 | 2.0]

Release 2.0 drops `print_label` and rewords `lookup_order`.
"""

import sys

from mcp.server import MCPServer

release = sys.argv[1] if sys.argv[1:] else "1.0"
server = MCPServer("orders", version=release, log_level="WARNING")


@server.tool(description="Look up an order's status." if release == "1.0" else "Look up where an order stands.")
def lookup_order(order_id: int) -> str:
    return f"Order {order_id} is shipped."


@server.tool(description="Find where an order's parcel is now.")
def track_parcel(order_id: int) -> str:
    return f"Order {order_id} is at the depot in Leeds."


@server.tool(description="Export the orders of a period as a spreadsheet, for the accounts.")
def export_orders(first_day: str, last_day: str, with_refunds: bool = False) -> str:
    return "The export will come by mail."


if release == "1.0":

    @server.tool(description="Print an order's shipping label.")
    def print_label(order_id: int) -> str:
        return "Printed."


server.run()
