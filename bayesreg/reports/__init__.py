"""Reports: the table, events, plots and page. The only importer of matplotlib."""
