// What a user's file says: a model, and maybe how it is to be trained.
#pragma once

#include <map>
#include <string>

#include "plan/model/model.h"

namespace opscope::plan {

// By the names of cost/layout.h, and hardware, framework and memory. Values are as a user would type them.
using Settings = std::map<std::string, std::string, std::less<>>;

struct Job {
  Model model;
  Settings task;    // holds for any layout: the batch, the cluster, and what a search is confined to
  Settings layout;  // one way to run it
  std::vector<std::string> notes;
};

// `source` is a preset's name, a file of any supported kind, a folder with a config.json, or JSON text.
Job read_job(const std::string& source);

Model preset_model(std::string_view name, std::string_view place);

Job mindformers_job(const DocumentNode& root);
Job hyper_parallel_job(const DocumentNode& root, const std::string& folder);
Job search_space_job(const DocumentNode& root);
Job torchtitan_job(const DocumentNode& root);
Job megatron_job(const std::string& text, const std::string& file);

// Copies a whole number, or a switch, if one of the keys is there.
void copy_number(const DocumentNode& from, DocumentNode::Keys keys, Settings& to, const std::string& name);
void copy_switch(const DocumentNode& from, DocumentNode::Keys keys, Settings& to, const std::string& name);

// Notes a key that the formulas know nothing of, unless it is absent or has its `usual` value.
void note_unpriced(const DocumentNode& from, std::string_view key, std::string_view usual, std::string_view effect,
                   Job& job);

// For the parts of a model, at any depth of its file, that the formulas do not have.
void note_unmodelled(const DocumentNode& from, Job& job);

}  // namespace opscope::plan
