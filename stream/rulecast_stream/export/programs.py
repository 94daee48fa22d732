"""Choosing the exporter for a programming language. SQL is in `sql/`."""

from rulecast_stream.export.go import write_go
from rulecast_stream.export.java import write_java
from rulecast_stream.export.javascript import write_javascript
from rulecast_stream.export.python import write_python
from rulecast_stream.rules.document import Document

LANGUAGES = ("python", "javascript", "go", "java")


def write_program(document: Document, language: str, package: str | None = None) -> str:
    if language == "go":
        return write_go(document, package or "rules")
    if language == "java":
        return write_java(document, package)
    return {"python": write_python, "javascript": write_javascript}[language](document)
