"""Expressions, statistics, selectors, the Step protocol and the Program."""
