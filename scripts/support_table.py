"""Prints the README's support table, from what each integration declares."""

from raindrop import plugins


def support_table():
    rows = ["| Integration | Needs | The list is | Package |", "|---|---|---|---|"]
    ordered = sorted(plugins.integrations(), key=lambda each: (each.package != "raindrop-ai", each.package, each.name))
    for each in ordered:
        page = "docs/providers.md" if each.package == "raindrop-ai" else f"packages/{each.package}/README.md"
        rows.append(
            f"| {each.name} | {each.distribution} ≥ {each.requires} | {each.capture} | [{each.package}]({page}) |"
        )
    return "\n".join(rows)


if __name__ == "__main__":
    print(support_table())
