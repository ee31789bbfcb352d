// Streams a reply with the SDK that is named, and prints each piece of text on a line as it comes.
// The SDK finds its key and its URL in the environment.

if (parseInt(process.versions.node) < 24) {
  const undici = require("undici");
  undici.setGlobalDispatcher(new undici.EnvHttpProxyAgent());
}

const question = { model: "test", messages: [{ role: "user", content: "Count." }], stream: true };

const sdks = {
  async anthropic() {
    const { Anthropic } = require("@anthropic-ai/sdk");
    const events = await new Anthropic().messages.create({ ...question, max_tokens: 16 });
    for await (const event of events) {
      if (event.type === "content_block_delta") console.log(event.delta.text);
    }
  },

  async openai() {
    const { OpenAI } = require("openai");
    for await (const chunk of await new OpenAI().chat.completions.create(question)) {
      console.log(chunk.choices[0].delta.content);
    }
  },
};

sdks[process.argv[2]]();
