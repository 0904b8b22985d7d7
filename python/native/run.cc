// Running and planning.
#include "driver/plan.h"
#include "ir/program.h"
#include "llvm/Support/SaveAndRestore.h"
#include "python/native/convert.h"
#include "python/native/passes.h"
#include "python/native/store.h"
#include "runtime/inputs/random.h"
#include "runtime/session.h"
#include "support/mapping.h"

namespace oarlock::python {
namespace {

// A copy of a model, and what _records.Settings asks for it. Only the constructor needs the GIL.
struct Job {
  Job(Store& store, nb::handle settings)
      : graph(store.Snapshot().graph),
        passes(ToPasses(settings.attr("definitions"))),
        pipeline{Text(settings.attr("pipeline")), Text(settings.attr("memory_budget"))},
        fetch(Texts(settings.attr("fetch"))) {}

  absl::Status Prepare() {
    OARLOCK_RETURN_IF_ERROR(Lower(graph));
    if (AdoptGuests(*graph)) OARLOCK_RETURN_IF_ERROR(InferTypes(*graph).status());
    if (fetch.empty()) return absl::OkStatus();
    for (const Use& use : graph->top().yield().Inputs(kOutputsSlot))
      fetch.emplace_back(use.get()->name());
    return InContext(SetOutputs(*graph, fetch), "fetch");
  }

  std::unique_ptr<Graph> graph;
  const std::vector<Pass> passes;
  RunSettings pipeline;
  std::vector<std::string> fetch;
};

class Runner {
 public:
  Runner(Store& store, nb::handle settings, nb::handle device, bool fresh_memory, int threads,
         uint64_t seed, bool per_size)
      : job_(store, settings), files_(store.inputs()), seed_(seed) {
    job_.pipeline.device = Text(device);
    RunOptions options{.fresh_memory = fresh_memory,
                       .threads = threads,
                       .seed = seed,
                       .device = job_.pipeline.backend().device,
                       .note = [this](std::string_view note) { notes_.emplace_back(note); }};
    WithoutGil([&] {
      const GuestPasses guests(job_.passes);
      OARLOCK_RETURN_IF_ERROR(job_.Prepare());
      OARLOCK_ASSIGN_OR_RETURN(options.optimize, job_.pipeline.Optimizer(*job_.graph));
      options.per_size = per_size || job_.pipeline.NeedsSizes();
      OARLOCK_ASSIGN_OR_RETURN(session_, Session::Create(std::move(job_.graph), options));
      inputs_ = ProgramInputs(session_->graph());
      return absl::OkStatus();
    });
  }

  // The outputs of the last step, and notes on the inputs.
  nb::tuple Run(nb::handle arrays, nb::handle shapes, int64_t steps) {
    const bool random = arrays.is_none();
    const std::vector<NamedShape> given_shapes = ToShapes(shapes);
    std::vector<NamedTensor> inputs =
        random ? std::vector<NamedTensor>() : ToTensors(arrays, /*borrow=*/true);
    const Graph& graph = Idle().graph();
    const llvm::SaveAndRestore busy(busy_, true);
    const bool writes_state = !graph.top().yield().Inputs(kStateSlot).empty();
    std::vector<std::string>& notes = notes_ = {};
    std::vector<NamedTensor> outputs;
    WithoutGil(
        [&] {
          const GuestPasses guests(job_.passes);
          if (random) {
            OARLOCK_ASSIGN_OR_RETURN(const auto chosen, InputShapes(graph, given_shapes, &notes));
            OARLOCK_ASSIGN_OR_RETURN(inputs, RandomInputs(graph, chosen, seed_));
          }
          OARLOCK_ASSIGN_OR_RETURN(inputs, FitInputs(inputs_, inputs, &notes));
          for (int64_t step = 0; step < steps && !Signalled(); ++step) {
            absl::StatusOr<std::vector<NamedTensor>> result = session_->Run(inputs);
            torn_ = writes_state && absl::IsCancelled(result.status());
            OARLOCK_RETURN_IF_ERROR(files_->CheckUnchanged(result.status()));
            outputs = *std::move(result);
          }
          return absl::OkStatus();
        },
        writes_state ? kGrace : 0);
    return nb::make_tuple(FromTensors(outputs, /*writable=*/true), List(notes, Str));
  }

  nb::dict State() {
    std::vector<NamedTensor> state = Unwrap(Idle().State());
    const BusErrorGuard guard;
    for (NamedTensor& named : state) named.tensor = named.tensor.Copy();
    Check(files_->CheckUnchanged());
    return FromTensors(state, /*writable=*/true);
  }

 private:
  // The seconds that Ctrl-C leaves a step, so that it does not update only some of the state.
  static constexpr double kGrace = 2;

  Session& Idle() {
    if (busy_) Raise(Invalid("this session is running; give each thread one of its own"));
    if (torn_) Raise(Invalid("this session was interrupted within a step, so its state is lost"));
    Check(files_->CheckUnchanged());
    return *session_;
  }

  Job job_;
  const std::shared_ptr<InputFiles> files_;
  std::vector<std::string> notes_;  // Of the run in progress.
  const uint64_t seed_;
  std::unique_ptr<Session> session_;
  std::vector<Value*> inputs_;
  bool busy_ = false;
  bool torn_ = false;
};

// Returns the JSON of `oarlock plan` with the buffers, and notes.
nb::tuple PlanMemory(Store& store, nb::handle settings, nb::handle shapes, nb::handle why) {
  Job job(store, settings);
  const GuestPasses guests(job.passes);
  const std::vector<NamedShape> given = ToShapes(shapes);
  std::vector<std::string> notes;
  PlanOptions options{.why = Texts(why), .formula = given.empty(), .json = true, .buffers = true};
  PlanReport report;
  WithoutGil([&] {
    OARLOCK_RETURN_IF_ERROR(job.Prepare());
    OARLOCK_ASSIGN_OR_RETURN(options.shapes, InputShapes(*job.graph, given, &notes));
    OARLOCK_ASSIGN_OR_RETURN(report, MakePlan(std::move(job.graph), job.pipeline, options));
    return absl::OkStatus();
  });
  return nb::make_tuple(Str(report.text), List(notes, Str));
}

}  // namespace

void BindRun(nb::module_& module, nb::class_<Store>& store) {
  store.def("plan", PlanMemory);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Store&, nb::handle, nb::handle, bool, int, uint64_t, bool>())
      .def("run", &Runner::Run, nb::arg().none(), nb::arg(), nb::arg())
      .def("state", &Runner::State);
}

}  // namespace oarlock::python
