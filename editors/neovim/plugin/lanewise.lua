vim.filetype.add({ extension = { lw = "lanewise", lwir = "lwir" } })
vim.lsp.config("lanewise", {
  cmd = { "lanewise", "lsp" },
  filetypes = { "lanewise", "lwir" },
  root_markers = { "pyproject.toml", ".git" },
})
vim.lsp.enable("lanewise")
