import operator

OPERATORS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le, "==": operator.eq}


def parse(version):
    return version.split(".")


def holds(version, condition):
    for sign, compare in OPERATORS.items():
        if condition.startswith(sign):
            return compare(parse(version), parse(condition[len(sign) :]))
    raise ValueError(condition)


def meets(version, constraint):
    return constraint == "*" or any(holds(version, condition) for condition in constraint.split(","))


def newest(versions, constraint):
    return max((version for version in versions if meets(version, constraint)), default=None)
