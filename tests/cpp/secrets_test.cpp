// Every secret here is made up.
#include "base/secrets.h"

#include <gtest/gtest.h>

namespace opscope {
namespace {

TEST(Secrets, AreMaskedInACommandAndTheirLookalikesKept) {
  using Words = std::vector<std::string>;
  EXPECT_EQ(mask_command({"--hf-token", "abc", "--API_KEY=abc", "db.password=abc", "https://me:abc@example.org/a@b",
                          "hf_" + std::string(30, 'a'), "-u", "me:abc"}),
            (Words{"--hf-token", "***", "--API_KEY=***", "db.password=***", "https://***@example.org/a@b", "***", "-u",
                   "me:***"}));
  EXPECT_EQ(mask_command({"--api-keys", "a", "b", "--lr", "1"}), (Words{"--api-keys", "***", "***", "--lr", "1"}));
  const Words plain{"--tokenizer", "gpt2", "--max-tokens=5", "--add-eos-token", "--lr", "1", "hf_model", "s3://a/b@c"};
  EXPECT_EQ(mask_command(plain), plain);
}

void expect_masked(std::initializer_list<std::pair<std::string, std::string>> cases, TextKind kind) {
  for (const auto& [text, masked] : cases) {
    EXPECT_EQ(mask_secrets(text, kind), masked);
    EXPECT_EQ(mask_secrets(masked, kind), masked);
  }
}

TEST(Secrets, AreMaskedInProse) {
  expect_masked({{"postgres://me:a/b@db/x", "postgres://***@db/x"},
                 {"https://example.org/d?a=1&sig=abc&b=2", "https://example.org/d?a=1&sig=***&b=2"},
                 {R"({"lr": 1, "api_key": "a b"})", R"({"lr": 1, "api_key": ***})"},
                 {"Authorization: Basic YTpi\nAccept: all", "Authorization: ***\nAccept: all"},
                 {"bash -c 'train --password abc --lr 1'", "bash -c 'train --password *** --lr 1'"},
                 {"sshpass -p abc scp a b; mysql -u me -pabc db", "sshpass -p *** scp a b; mysql -u me -p*** db"},
                 {"docker login -u me -p abc", "docker login -u me -p ***"},
                 {"wandb login --relogin " + std::string(40, '1'), "wandb login --relogin ***"},
                 {"<password>a b</password>, my password is: abc", "<password>***</password>, my password is: ***"},
                 {"401 with bearer abc.def", "401 with bearer ***"},
                 {"the token a1b2c3d4e5 has expired", "the token *** has expired"},
                 {"-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----.", "***."}},
                TextKind::kProse);
}

TEST(Secrets, AreMaskedInCode) {
  expect_masked({{R"(login(token="abc", lr=1))", "login(token=***, lr=1)"},
                 {R"(os.environ["WANDB_API_KEY"] = 'abc')", R"(os.environ["WANDB_API_KEY"] = ***)"},
                 {R"(get(url, auth=("me", "abc")))", "get(url, auth=(***, ***))"},
                 {R"(password = os.getenv("DB_PASSWORD") or "abc")", R"(password = os.getenv("DB_PASSWORD") or ***)"},
                 {R"(add("--hub-token", type=str, default="abc"))", R"(add("--hub-token", type=str, default=***))"},
                 {R"(token = given or "a1b2c3d4e5")", "token = given or ***"},
                 {R"(f(password="abc" "def", lr=1))", "f(password=***, lr=1)"},
                 {"x = f(x)  # password: abc", "x = f(x)  # password: ***"}},
                TextKind::kCode);
}

TEST(Secrets, AreAllMaskedAtOnceWhereOneMaskLaysBareAnother) {
  const std::string masked = mask_secrets(R"(env["API_KEY"] = 'abc';f(u,v  auth=("me", "abc")))", TextKind::kCode);
  EXPECT_EQ(masked.find("abc"), std::string::npos);
  EXPECT_EQ(mask_secrets(masked, TextKind::kCode), masked);
}

TEST(Secrets, OrdinaryTextStays) {
  for (const std::string line :
       {"key = self.k_proj(hidden)", "query, key, value = qkv.split(3, dim=-1)", R"(if key == "loss":)",
        R"(tokenizer.pad_token = "<pad>")", "past_key = cache[0]", R"(pop(key="input_ids"))", R"(key = batch["x"])",
        "next_token = logits.argmax(-1)", R"(sorted(rows, key=lambda row: row["step"]))"}) {
    EXPECT_EQ(mask_secrets(line, TextKind::kCode), line);
  }
  for (const std::string message :
       {"KeyError: 'weight'", "Missing key: layers.0.lm_head.weight", "mkdir -p login",
        "Missing key(s) in state_dict: \"head.bias\"", "the backward pass: second time", "http://localhost:8080/a@b"}) {
    EXPECT_EQ(mask_secrets(message), message);
  }
}

TEST(Secrets, ANamedValueIsMaskedWholeUnlessItIsACount) {
  EXPECT_EQ(mask_named_value("api_key", "two words"), "***");
  EXPECT_EQ(mask_named_value("last_token", "512"), "512");
  EXPECT_EQ(mask_named_value("url", "ftp://me:abc@host"), "ftp://***@host");
}

}  // namespace
}  // namespace opscope
