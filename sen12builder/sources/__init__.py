"""Where a site's frames come from. Every source fills a `SiteAssembler`."""
