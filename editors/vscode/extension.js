const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("lanewise").get("command"), args: ["lsp"] };
  const documentSelector = [{ language: "lanewise" }, { language: "lwir" }];
  client = new LanguageClient("lanewise", "Lanewise", server, { documentSelector });
  return client.start();
};
exports.deactivate = () => client?.stop();
