"""Stands in for rules_java, which Bazel loads although nothing here is Java."""

JDK_BUILD_TEMPLATE = ""
