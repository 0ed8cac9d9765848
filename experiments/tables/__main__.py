from experiments.tables.pages import PAGES, with_current_tables

for page in PAGES:
    page.write_text(with_current_tables(page.read_text("utf-8")), "utf-8")
