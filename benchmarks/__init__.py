"""The three domains: data, graders, hand-built harnesses and study files."""
