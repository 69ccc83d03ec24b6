"""Where events enter: raw records become predictions, labels or counted rejections."""
