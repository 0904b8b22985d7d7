// A graph as DOT or SVG, in the colours of the page.
#include "absl/strings/str_replace.h"
#include "inspect/view/drawing.h"
#include "inspect/view/errors.h"
#include "inspect/view/graphviz.h"
#include "inspect/view/subject.h"
#include "ir/builder.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"

namespace oarlock {
namespace view {
namespace {

// Graphviz's time grows steeply with the ranks that edges cross. A span counts the nodes between.
constexpr int64_t kMostSpan = 8000;
constexpr int kLongestEdge = 40;
constexpr int kMostNodes = 2000;
constexpr size_t kMostAround = 150;

constexpr std::string_view kHeader =
    "  graph [fontname=Helvetica fontsize=10 fontcolor=\"#7c3aed\" pad=0.2]\n"
    "  node [shape=plain fontname=Helvetica fontsize=10 fontcolor=\"#1e293b\"]\n"
    "  edge [arrowsize=0.6]\n";

std::string_view Color(std::string_view style) {
  static const auto& colors = *new std::map<std::string_view, std::string_view>{
      {"io", "#334155"},        {"control", "#7c3aed"},    {"unknown", "#b91c1c"},
      {"update", "#a16207"},    {"product", "#1d4ed8"},    {"movement", "#64748b"},
      {"constant", "#78716c"},  {"pointwise", "#0f766e"},  {"other", "#9d174d"},
      {"forward", "#1d4ed8"},   {"backward", "#7c3aed"},   {"updates", "#a16207"},
      {"parameter", "#bbf7d0"}, {"frozen", "#bae6fd"},     {"state", "#e2e8f0"},
      {"data", "#64748b"},      {"saved", "#c3cbd8"},      {"in-place", "#ea580c"},
      {"view", "#f5a524"},      {"unmeasured", "#94a3b8"}, {"heat0", "#0f766e"},
      {"heat1", "#a16207"},     {"heat2", "#ea580c"},      {"heat3", "#be123c"}};
  const auto found = colors.find(style);
  return found == colors.end() ? "#ffffff" : found->second;
}

// Graphviz also expands \N and its like in a label.
std::string Escape(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"]", "&#93;"},
                                    {"\\", "\\\\"}});
}

std::string Row(std::string_view fill, std::string_view ink, std::string_view left,
                std::string_view right) {
  std::string row = "<tr>";
  for (const auto& [side, text] : {std::pair("left", left), std::pair("right", right)}) {
    absl::StrAppend(&row, "<td align=\"", side, "\" bgcolor=\"", fill, "\"><font color=\"", ink,
                    "\">", Escape(text), " </font></td>");
  }
  return row + "</tr>";
}

std::string CardAttributes(const Card& card) {
  if (card.style == "stub") return absl::StrCat("label=<", Escape(card.title), ">");
  std::string rows = Row(Color(card.style), "#ffffff", card.title, card.aside);
  for (const Card::Line& line : card.lines) {
    const char* mark = line.style == "frozen" ? "❄ " : line.style == "stopped" ? "⊘ " : "";
    rows += Row(Color(line.style), line.style == "stopped" ? "#be123c" : "#1e293b",
                mark + line.text, line.aside);
  }
  return absl::StrCat("label=<<table border=\"1\" cellborder=\"0\" cellspacing=\"0\" color=\"",
                      Color(card.style), "\">", rows, "</table>>");
}

std::string ArrowAttributes(const Arrow& arrow) {
  const bool shares = arrow.style == "in-place" || arrow.style == "view";
  return absl::StrCat("color=\"", Color(arrow.style), "\"", shares ? " penwidth=2.5" : "",
                      arrow.stopped ? " style=dashed" : "", arrow.upwards ? " dir=back" : "");
}

std::string FrameAttributes(const Frame& frame) {
  return absl::StrCat("label=\"", frame.title,
                      "\" labeljust=l style=rounded color=\"#7c3aed\" bgcolor=\"#f5f3ff\"");
}

absl::StatusOr<std::vector<int>> Around(const Outline& outline, const ViewOptions& options) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<int> centre, outline.NodesAt(options.around));
  std::vector<int> distance(outline.size(), -1);
  std::vector<int> nodes;
  const auto reach = [&](int node, int steps) {
    if (distance[node] >= 0 || steps > options.radius) return;
    distance[node] = steps;
    nodes.push_back(node);
  };
  for (const int node : centre) reach(node, 0);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const int node = nodes[i];
    for (const Outline::Edge& edge : outline.nodes[node].in) reach(edge.from, distance[node] + 1);
    for (const Outline::Edge& edge : outline.nodes[node].out) reach(edge.to, distance[node] + 1);
  }
  if (nodes.size() > kMostAround) {
    Note(options, absl::StrCat("the picture has the nearest ", kMostAround, " of ", nodes.size(),
                               " ops around ", options.around));
    nodes.resize(kMostAround);
  }
  std::ranges::sort(nodes);
  return nodes;
}

int64_t TotalSpan(const Outline& outline) {
  int64_t span = 0;
  for (const Outline::Node& node : outline.nodes) {
    for (const Outline::Edge& edge : node.in) span += edge.to - edge.from;
  }
  return span;
}

absl::StatusOr<std::string> Picture(const Graph& given, const ViewOptions& options,
                                    bool to_lay_out) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, CopyToView(given, options));
  const std::unique_ptr<Graph> before = options.batches.empty() ? nullptr : Clone(*graph);
  OARLOCK_RETURN_IF_ERROR(
      PassManager(*graph, {.evaluate = EvaluateOp, .measuring = {options.batches}})
          .Run(options.pipeline));
  Outline outline(*graph);
  OARLOCK_RETURN_IF_ERROR(MeasureErrors(outline, before ? *before : given, options).status());
  std::vector<Group> parts;
  int longest = INT_MAX;
  if (!options.around.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<int> nodes, Around(outline, options));
    for (const int node : nodes) parts.push_back({node, node + 1});
  } else if (to_lay_out && outline.size() > kMostNodes) {
    parts = Fold(outline).parts;
    Note(options,
         "the program is too large for one picture, so its ops are folded into groups; "
         "--around, or an .html or .dot file, shows them singly");
  } else {
    for (int node = 0; node < outline.size(); ++node) parts.push_back({node, node + 1});
    if (to_lay_out && TotalSpan(outline) > kMostSpan) longest = kLongestEdge;
  }
  return WriteDot(Draw(outline, parts, longest),
                  {kHeader, CardAttributes, ArrowAttributes, FrameAttributes});
}

}  // namespace
}  // namespace view

absl::StatusOr<std::string> ViewDot(const Graph& graph, const ViewOptions& options) {
  return view::Picture(graph, options, /*to_lay_out=*/false);
}

absl::StatusOr<std::string> ViewSvg(const Graph& graph, const ViewOptions& options) {
  OARLOCK_ASSIGN_OR_RETURN(const std::string dot,
                           view::Picture(graph, options, /*to_lay_out=*/true));
  return view::RunDot(dot, "svg");
}

}  // namespace oarlock
