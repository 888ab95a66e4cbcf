"""Terminal rendering. Nothing in this package is imported for a pipe or a file.

`MarkdownView` displays the response, and `StatusLine` displays the request's progress. Both pass
frames to a `LiveRegion`, which redraws the bottom of the screen while `keyboard` disables echo.
`MarkdownView` produces a frame through these modules:

    text -> blocks (split off finished blocks) -> dialect (parse) -> markdown, inline, code (style)
         -> cells (wrap, and encode as ANSI)
"""
