"""The flags of `audit` and `capacity`."""

from collections.abc import Callable
from typing import Any


def add_audit(commands: Any, positive: Callable[[str], int]) -> None:
    audit = commands.add_parser("audit", help="find the smallest faults that break a system, and how to fix them")
    audit.set_defaults(handler="auditing:audit")
    capacity = commands.add_parser("capacity", help="find how many workers more load needs, and what they cost")
    capacity.set_defaults(handler="auditing:capacity")
    for parser in (audit, capacity):
        parser.set_defaults(html=None, jobs_csv=None)
        parser.add_argument(
            "file", metavar="FILE", help="a TOML or JSON file, or a name that `queuelab examples` lists"
        )
        parser.add_argument(
            "--policy", metavar="NAME", help='the policy or configuration (default: "today", or else the first)'
        )
        parser.add_argument(
            "--save", metavar="FOLDER", help="also write the answers as experiment files, to run or export"
        )
        parser.add_argument("--threads", metavar="N", type=positive, help="threads to run on (default: every core)")
        formats = parser.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help="print the whole result as JSON")
        formats.add_argument("--markdown", action="store_true", help="print the answer as Markdown")
    audit.add_argument(
        "--survive",
        metavar="FAULT=SIZE",
        nargs="+",
        action="extend",
        default=[],
        help="exit with 3 unless the system survives these faults, such as load=2 outage=10m",
    )
    audit.add_argument("--html", metavar="PATH", help="also write an HTML report that opens offline")
    audit.add_argument("--faults", metavar="LIST", help="try only these faults, such as outage,deploy (default: all)")
    capacity.add_argument("--load", metavar="TIMES", required=True, help="the traffic to plan for; 2 is twice today's")
