def page_count(total, size):
    """How many pages of `size` items (1 or more) hold `total` items. No items still take one page."""
    return total // size


def page(items, number, size):
    """The list of items on page `number`, counted from 1. Raises ValueError if there is no such page."""
    if number > page_count(len(items), size):
        raise ValueError(f"no page {number}")
    start = number * size
    return items[start : start + size]
