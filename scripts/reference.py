"""Turns Doxygen's XML into the pages of docs/api/, or checks that they are current.

Every public name needs a comment. A declaration shares the comment of the overload before it; copies, moves,
destructors, deleted functions and `!=` need none. Whatever is in a namespace `detail` is private, but the members
of a public base there count as those of the derived class.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, parse

WIDTH = 116
# The page and title for each folder of include/streamguard/.
PAGES = {
    "": ("core", "Core"),
    "core": ("core", "Core"),
    "runtime": ("runtimes", "Runtimes"),
    "stream": ("streams", "Streams"),
    "memory": ("memory", "Memory"),
    "graph": ("graphs", "Graphs"),
    "command_buffer": ("command-buffers", "Command buffers"),
    "ep": ("providers", "Providers"),
    "hosts": ("hosts", "ONNX Runtime and XLA"),
}
# Of these types only the listed members are public.
STABLE_MEMBERS = {"Hip": {"report"}, "Cuda": {"report"}}
SHORT_NAMES = {"streamguard::hip", "streamguard::cuda"}
PRIVATE_MACROS = re.compile(r"STREAMGUARD_((BEGIN|END)_NAMESPACE|\w+_NAMES|DETAIL_\w+)")


@dataclass
class Entry:
    """One name, with its declarations and the comment that they share."""

    name: str
    kind: str
    header: str
    line: int
    comment: str
    declarations: list[str]
    needs_comment: bool = True
    members: list["Entry"] = field(default_factory=list)


def prose(node: Element) -> str:
    """The Markdown of a comment, or of a part of one."""
    if node.tag == "sp":
        return " "
    inner = (node.text or "") + "".join(prose(child) + (child.tail or "") for child in node)
    if node.tag in ("verbatim", "programlisting"):
        return "\n\n```\n" + textwrap.dedent(inner).strip("\n") + "\n```\n\n"
    if node.tag == "listitem":
        return "- " + " ".join(inner.split()) + "\n\n"
    forms = {"para": "\n\n{}\n\n", "computeroutput": "`{}`", "bold": "**{}**", "emphasis": "*{}*"}
    forms |= {"itemizedlist": "\n\n{}", "orderedlist": "\n\n{}", "ndash": "--", "mdash": "---"}
    return forms.get(node.tag, "{}").format(inner)


def comment_of(node: Element) -> str:
    text = "".join(prose(part) for part in node if part.tag in ("briefdescription", "detaileddescription"))
    blocks = []
    for index, piece in enumerate(text.split("```")):
        if index % 2:
            blocks.append(f"```{piece}```")
        else:
            # Outside backticks, Markdown would take <name> for HTML.
            escaped = re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "\\<", piece)
            blocks += [" ".join(each.split()) for each in escaped.split("\n\n") if each.strip()]
    return "\n\n".join(blocks)


def code(node: Element, path: str) -> str:
    """The C++ text of a child, spaced as in the headers."""
    child = node.find(path)
    text = " ".join("".join(child.itertext()).split()) if child is not None else ""
    text = re.sub(r"(?<=<) | (?=>)", "", text)
    text = re.sub(r" ([&*]+)(?=\w)", r"\1 ", text)
    text = re.sub(r"(?<!\)) ([&*]+)", r"\1", text)
    return re.sub(r" ?(?<![=!<>])=(?!=) ?", " = ", text).strip()


def template_of(node: Element) -> str:
    parameters = [
        " ".join(filter(None, [code(each, "type"), code(each, "declname")]))
        + (f" = {code(each, 'defval')}" if each.find("defval") is not None else "")
        for each in node.findall("templateparamlist/param")
    ]
    return "" if node.find("templateparamlist") is None else f"template <{', '.join(parameters)}>\n"


def declaration_of(node: Element) -> str:
    kind, name, of_type = node.attrib["kind"], node.findtext("name", ""), code(node, "type")
    if kind == "define":
        parameters = ", ".join(each.text or "" for each in node.findall("param/defname"))
        return f"#define {name}" + (f"({parameters})" if parameters else "")
    if kind == "typedef":
        return f"{template_of(node)}using {name} = {of_type};"
    if kind == "enum":
        return f"enum class {name};"
    words = ["friend"] if kind == "friend" else []
    words += [word for word in ("static", "constexpr", "explicit") if node.get(word) == "yes"]
    words += [word for word in of_type.split() if word not in words]
    value = code(node, "initializer")
    rest = code(node, "argsstring") + (" " + value if value.startswith("=") else value)
    line = " ".join([*words, name]) + rest + (";  // protected" if node.get("prot") == "protected" else ";")
    parts = line.split(", ")
    lines = parts[:1]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 3 > WIDTH:
            lines[-1] += ","
            lines.append("    " + part)
        else:
            lines[-1] += ", " + part
    return template_of(node) + "\n".join(lines)


def entry_of(node: Element, name: str, declaration: str) -> Entry:
    location = node.findall("location")[0].attrib
    return Entry(
        name, node.attrib["kind"], location["file"], int(location["line"]), comment_of(node), [declaration]
    )


def is_self_evident(node: Element, owner: str) -> bool:
    name, arguments = node.findtext("name", ""), code(node, "argsstring")
    copies_or_moves = name in (owner, "operator=") and re.match(rf"\((const )?{owner}\b[^,]*\)", arguments)
    return bool(copies_or_moves) or name in (f"~{owner}", "operator!=") or arguments.endswith("= delete")


def members_of(
    compound: Element, owner: str, access: tuple[str, ...] = ("public", "protected")
) -> list[Entry]:
    """The public functions, variables, aliases, enums and macros of a class, a namespace or a file."""
    entries: list[Entry] = []
    for node in compound.findall("sectiondef/memberdef"):
        name, arguments = node.findtext("name", ""), code(node, "argsstring")
        declaration = declaration_of(node)
        if node.get("prot") not in access or PRIVATE_MACROS.fullmatch(name):
            continue
        if node.get("kind") == "friend" and not arguments:
            continue
        # Exactly only keeps an argument out of deduction.
        declaration = re.sub(r"typename detail::Exactly<(\w+)>::Type", r"\1", declaration)
        if "detail::" in arguments.replace("detail::Exactly", "") or name not in STABLE_MEMBERS.get(
            owner, {name}
        ):
            continue
        entry = entry_of(node, name, declaration)
        entry.needs_comment = not is_self_evident(node, owner)
        for value in node.findall("enumvalue"):
            label = value.findtext("name", "")
            # The enum's own comment may explain its values.
            entry.members.append(
                Entry(label, "value", entry.header, entry.line, comment_of(value), [label], False)
            )
        entries.append(entry)
    entries.sort(key=lambda entry: (entry.header, entry.line))

    merged: list[Entry] = []
    special: list[Entry] = []
    for entry in entries:
        if merged and not entry.comment and shares_comment(merged[-1], entry, owner):
            merged[-1].declarations += entry.declarations
        elif entry.comment or entry.needs_comment:
            merged.append(entry)
        elif special:
            special[0].declarations += entry.declarations
        else:
            entry.comment = "Copying, moving, destroying, and the forms that are deleted."
            special.append(entry)
    return merged + special


def shares_comment(last: Entry, entry: Entry, owner: str) -> bool:
    if entry.name == owner:  # Constructors have only their name in common, unless they take the same types.
        first, second = (re.sub(r"const |&", "", each.declarations[0]) for each in (last, entry))
        return first.partition(")")[0] == second.partition(")")[0]
    return last.name in (entry.name, entry.name.replace("!=", "=="))


def class_entry(compound: Element, compounds: dict[str, Element]) -> Entry:
    name = code(compound, "compoundname").removeprefix("streamguard::")
    owner = name.split("<")[0].split("::")[-1]
    entry = entry_of(compound, name, "")
    entry.members = members_of(compound, owner)
    bases = []
    for base in compound.findall("basecompoundref[@prot='public']"):
        if "detail::" not in code(base, "."):
            bases.append(code(base, "."))
        elif base.get("refid") in compounds:
            inherited = compounds[base.attrib["refid"]]
            base_name = code(inherited, "compoundname").split("::")[-1]
            entry.members += [
                member
                for member in members_of(inherited, base_name, ("public",))
                if member.needs_comment and member.name != base_name and member.kind != "typedef"
            ]
        else:
            sys.exit(f"error: add the header of {name}'s base to INPUT in docs/Doxyfile")
    derived = " : public " + ", public ".join(bases) if bases else ""
    entry.declarations = [f"{template_of(compound)}{entry.kind} {name}{derived};"]
    return entry


def public_entries(folder: Path) -> Iterator[Entry]:
    found = (parse(path).find("compounddef") for path in sorted(folder.glob("*.xml")))
    compounds = {compound.attrib["id"]: compound for compound in found if compound is not None}
    unread = {str(path.relative_to("include")) for path in Path("include").rglob("*.hpp")}
    for compound in compounds.values():
        kind, name = compound.get("kind"), code(compound, "compoundname")
        if re.search(r"\bdetail\b", name) or compound.get("prot", "public") != "public":
            continue
        if kind in ("class", "struct"):
            outer = name.removeprefix("streamguard::").rpartition("::")[0]
            if outer not in STABLE_MEMBERS:
                entry = class_entry(compound, compounds)
                if not name.startswith("streamguard::"):  # A specialization of somebody else's template.
                    entry.members, entry.needs_comment = [], False
                yield entry
        elif kind == "file":
            unread.discard(compound.findall("location")[0].attrib["file"])
            yield from members_of(compound, "")
        elif kind == "namespace" and name not in SHORT_NAMES:
            for entry in members_of(compound, ""):
                entry.name = f"{name}::{entry.name}".removeprefix("streamguard::")
                yield entry
    if missed := sorted(header for header in unread if "/detail/" not in header):
        sys.exit(f"error: add the folder of {missed[0]} to INPUT in docs/Doxyfile")


def undocumented(entry: Entry, scope: str = "") -> Iterator[str]:
    if entry.needs_comment and not entry.comment:
        yield f"include/{entry.header}:{entry.line}: {scope}{entry.name} has no /// comment"
    for member in entry.members:
        yield from undocumented(member, f"{entry.name}::")


def wrapped(comment: str) -> Iterator[str]:
    for index, piece in enumerate(comment.split("```")):
        if index % 2:
            yield f"```{piece}```"
            continue
        for paragraph in filter(None, piece.split("\n\n")):
            indent = "  " if paragraph.startswith("- ") else ""
            yield textwrap.fill(
                paragraph, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )


def blocks_of(entry: Entry) -> Iterator[str]:
    """The paragraphs of one entry. Data members and an enum's values form a table."""
    yield "```cpp\n" + "\n".join(entry.declarations) + "\n```"
    yield from wrapped(entry.comment)
    rows = [member for member in entry.members if member.kind in ("variable", "value")]
    if rows and not any(row.comment for row in rows):
        yield "Its values are " + ", ".join(f"`{row.name}`" for row in rows) + "."
    elif rows:
        table = [f"| {'Value' if entry.kind == 'enum' else 'Member'} | Meaning |", "|---|---|"]
        for row in rows:
            cells = (f"`{row.declarations[0].removesuffix(';')}`", row.comment)
            table.append(
                "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
            )
        yield "\n".join(table)
    for member in entry.members:
        if member not in rows:
            yield from blocks_of(member)


def page_of(title: str, entries: list[Entry]) -> str:
    names = dict.fromkeys(entry.name for entry in entries)
    links = (f"[`{name}`](#{re.sub(r'[^a-z0-9_ -]', '', name.lower()).replace(' ', '-')})" for name in names)
    blocks = [
        "<!-- Written by `scripts/lint docs --write` from the comments of the headers. Edit those. -->",
        f"# Reference: {title}",
        "The [reference](../reference.md) says how to read these signatures.",
        ",\n".join(links),
    ]
    for name in names:
        blocks.append(f"## `{name}`")
        for entry in entries:
            if entry.name == name:
                blocks += blocks_of(entry)
    return "\n\n".join(blocks) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xml", type=Path)
    parser.add_argument("pages", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the pages that are out of date")
    arguments = parser.parse_args()

    entries = sorted(public_entries(arguments.xml), key=lambda entry: entry.name.lower())
    faults = sorted({fault for entry in entries for fault in undocumented(entry)})
    by_page: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        folders = Path(entry.header).parts[1:-1]
        by_page.setdefault(PAGES[folders[0] if folders else ""], []).append(entry)
    for (name, title), listed in by_page.items():
        path, text = arguments.pages / f"{name}.md", page_of(title, listed)
        if arguments.write:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            faults.append(f"{path} is out of date; run: scripts/lint docs --write")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
