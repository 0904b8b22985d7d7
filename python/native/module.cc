// oarlock._core: files, the registries and the command line. python/oarlock/_core.pyi lists it all.
#include "cli/entry.h"
#include "converters/paddle/program_desc.h"
#include "converters/paddle/stock.h"
#include "converters/pir/pir.h"
#include "desc/outputs.h"
#include "desc/program_file.h"
#include "driver/load.h"
#include "driver/onnx.h"
#include "inspect/regress/regress.h"
#include "ir/match/node.h"
#include "ir/program.h"
#include "ir/text/parser.h"
#include "passes/pipeline.h"
#include "python/native/convert.h"
#include "python/native/passes.h"
#include "python/native/store.h"

namespace oarlock::python {
namespace {

// `definitions` brings users' ops.
Store* Make(nb::handle definitions, absl::FunctionRef<absl::Status(Model&)> make) {
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  Model model;
  const InputScope inputs;
  WithoutGil([&] { return CurrentInputs()->CheckUnchanged(make(model)); });
  return new Store(std::move(model));
}

// Returns the store, and notes.
nb::tuple Load(nb::handle path, nb::handle weights, nb::handle startup, bool random_weights,
               int64_t seed, nb::handle fetch, nb::handle definitions) {
  std::vector<std::string> notes;
  const ModelSource options = {.model = Text(path),
                               .weights = Text(weights),
                               .startup = Text(startup),
                               .random_weights = random_weights,
                               .seed = seed,
                               .fetch = Texts(fetch),
                               .note = [&](std::string_view note) { notes.emplace_back(note); }};
  Store* store = Make(definitions, [&](Model& model) {
    OARLOCK_ASSIGN_OR_RETURN(model, options.fetch.empty() ? options.LoadAsItIs() : options.Load());
    return absl::OkStatus();
  });
  return nb::make_tuple(nb::cast(store, nb::rv_policy::take_ownership), List(notes, Str));
}

Store* Parse(nb::handle given, nb::handle definitions) {
  const std::string text = Text(given);
  return Make(definitions, [&](Model& model) {
    OARLOCK_ASSIGN_OR_RETURN(model.graph, ParseGraph(text, "<text>"));
    return absl::OkStatus();
  });
}

Store* FromDesc(const nb::bytes& bytes, nb::handle names, nb::handle definitions) {
  const std::vector<std::string> fetch = Texts(names);
  const std::string_view desc(bytes.c_str(), bytes.size());
  return Make(definitions, [&](Model& model) {
    proto::ProgramDesc program;
    OARLOCK_RETURN_IF_ERROR(ParseProgram(desc, program));
    OARLOCK_ASSIGN_OR_RETURN(model.graph, ImportProgramDesc(program));
    return InContext(SetOutputs(*model.graph, fetch), "fetch");
  });
}

// A copy that stock Paddle can run.
Store* ForPaddle(Store& store, nb::handle keep_ops) {
  const std::vector<std::string> kept = Texts(keep_ops);
  Model model = store.Snapshot();
  WithoutGil([&] {
    OARLOCK_RETURN_IF_ERROR(Lower(model.graph));
    OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> stock, ForStockPaddle(*model.graph, kept));
    if (stock) model.graph = std::move(stock);
    return absl::OkStatus();
  });
  return new Store(std::move(model));
}

nb::bytes ToDesc(Store& store) {
  const Model model = store.Snapshot();
  std::string bytes;
  WithoutGil([&] {
    proto::ProgramDesc program;
    OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(*model.graph, program));
    OARLOCK_ASSIGN_OR_RETURN(bytes, SerializeProgram(program));
    return absl::OkStatus();
  });
  return nb::bytes(bytes.data(), bytes.size());
}

// Returns notes.
nb::list Save(Store& store, nb::handle given, nb::handle keep_ops) {
  const std::vector<std::string> kept = Texts(keep_ops);
  const std::string path = Text(given);
  const Model model = store.Snapshot();
  const InputScope inputs(model.inputs);
  std::vector<std::string> notes;
  WithoutGil([&] {
    const Model* source = model.program_path.empty() ? nullptr : &model;
    return model.inputs->CheckUnchanged(SaveModel(*model.graph, path, source, &notes, kept));
  });
  return List(notes, Str);
}

// `run` is _onnx.run, and must outlive the result.
OnnxRunner RunnerOf(nb::handle run) {
  return [run](const std::string& path,
               std::span<const NamedTensor> inputs) -> absl::StatusOr<std::vector<NamedTensor>> {
    std::vector<NamedTensor> outputs;
    OARLOCK_RETURN_IF_ERROR(
        WithGil([&] { outputs = ToTensors(run(Str(path), FromTensors(inputs, false))); }));
    return outputs;
  };
}

// Returns notes. Without `run` it is not checked.
nb::list SaveAsOnnx(Store& store, nb::handle given, int64_t opset, nb::handle run) {
  const std::string path = Text(given);
  const Model model = store.Snapshot();
  const InputScope inputs(model.inputs);
  const OnnxOptions options{opset, run.is_none() ? nullptr : RunnerOf(run), 0, model.program_path};
  std::vector<std::string> notes;
  WithoutGil([&] {
    OARLOCK_ASSIGN_OR_RETURN(notes, SaveOnnx(*model.graph, path, options));
    return model.inputs->CheckUnchanged(absl::OkStatus());
  });
  if (options.check) notes.pop_back();  // That all is well is no warning.
  return List(notes, Str);
}

void SaveReport(Store& store, nb::handle given, nb::handle contents) {
  const std::string path = Text(given);
  const std::string text = Text(contents);
  const InputScope inputs(store.inputs());
  WithoutGil([&] { return WriteReport(path, text); });
}

// `load_plugins` gives the definitions in a list of files, and `measure` serves --scheduler.
int Main(nb::handle given, nb::handle load_plugins, nb::handle measure, nb::handle run_onnx) {
  std::vector<std::string> arguments = Texts(given);
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  std::vector<Pass> passes;
  std::optional<GuestPasses> guests;
  PluginLoaderHook() = [&](std::span<const std::string> files) {
    return WithGil([&] {
      passes = ToPasses(load_plugins(List(files, Str)));
      guests.emplace(passes);
    });
  };
  RemoteMeasureHook() = [&](const std::string& address, std::span<const std::string> tasks,
                            const std::function<void(size_t, std::string)>& done) {
    return WithGil([&] {
      const nb::object tell =
          nb::cpp_function([&](size_t task, nb::handle row) { done(task, Text(row)); });
      measure(Str(address), List(tasks, Str), tell);
    });
  };
  OnnxRunnerHook() = RunnerOf(run_onnx);
  // Not WithoutGil: the command reports an exception itself, and a signal simply ends it.
  const nb::gil_scoped_release released;
  const int status = OarlockMain(static_cast<int>(argv.size()), argv.data());
  PluginLoaderHook() = nullptr;
  RemoteMeasureHook() = nullptr;
  OnnxRunnerHook() = nullptr;
  return status;
}

bool IsBuiltIn(nb::handle name) {
  const GuestPasses none({});
  const Pass* pass = FindPass(Text(name));
  return (pass && !pass->shares_name) ||
         std::ranges::count(NamedPipelines(), Text(name), &NamedPipeline::name);
}

void Bind(nb::module_& module) {
  // A model that a traceback or a notebook holds until the end is no leak.
  nb::set_leak_warnings(false);
  PrepareCalls();

  nb::class_<Store> store(module, "Store");
  store.def("copy", [](Store& self) { return new Store(self.Snapshot()); })
      .def("is_pir", [](Store& self) { return IsPir(self.Read()); })
      .def("check_files", [](Store& self) { Check(self.inputs()->CheckUnchanged()); })
      .def("write_report", SaveReport)
      .def("save", Save)
      .def("for_paddle", ForPaddle)
      .def("to_desc", ToDesc);
  BindDims(module, store);
  BindWalk(store);
  BindEdits(store);
  BindTransactions(store);
  BindUserOps(module, store);
  store.def("save_onnx", SaveAsOnnx, nb::arg(), nb::arg(), nb::arg().none());
  BindPasses(store);
  BindRun(module, store);
  BindInspect(module, store);
  module.def("load", Load).def("parse", Parse).def("from_desc", FromDesc);
  module.def("main", Main);
  module.def("is_built_in", IsBuiltIn).def("hints", [] { return List(PaddleHints(), Str); });
}

}  // namespace
}  // namespace oarlock::python

NB_MODULE(_core, module) { oarlock::python::Bind(module); }
