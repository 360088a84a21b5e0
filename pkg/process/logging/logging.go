// Package logging writes the logs of the agent and its libraries to one stream, in one format,
// without object bodies or credentials.
package logging

import (
	"io"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// maxVerbosity caps both --log-level and -v. From 8 on, client-go logs the bodies of requests and
// responses, and it does so through the logger in the context.
const maxVerbosity = 7

// Install creates the logger, sets it as every library's global logger, and returns it.
func (o *Options) Install(out io.Writer) logr.Logger {
	base := o.newZap(out)
	log := zapr.NewLogger(base)

	ctrllog.SetLogger(log)
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	zap.RedirectStdLog(base)

	// Any integer is a valid value.
	_ = newKlogFlagSet().Set("v", strconv.Itoa(o.getLibraryVerbosity()))

	// A warning from the API server or a webhook can quote the object that caused it.
	rest.SetDefaultWarningHandlerWithContext(rest.NoWarnings{})

	return log
}

func (o *Options) getLibraryVerbosity() int {
	return int(min(max(o.klogVerbosity, 0), maxVerbosity))
}

func (o *Options) newZap(out io.Writer) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	config.EncodeLevel = func(l zapcore.Level, to zapcore.PrimitiveArrayEncoder) { to.AppendString(formatLevel(l)) }

	encoder := zapcore.NewConsoleEncoder(config)
	if o.json {
		encoder = zapcore.NewJSONEncoder(config)
	}

	c := filteringCore{agentLevel: zapcore.Level(o.level), console: !bool(o.json)}

	c.libraryLevel = max(c.agentLevel, zapcore.InfoLevel)
	if v := o.getLibraryVerbosity(); v > 0 {
		c.libraryLevel = zapcore.Level(-v)
	}

	c.Core = zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), min(c.agentLevel, c.libraryLevel))

	return zap.New(c, zap.AddCaller())
}

// filteringCore applies -v to records from the Kubernetes libraries and --log-level to the rest.
// It distinguishes them by the caller's function name, because the libraries use loggers passed in by the agent.
type filteringCore struct {
	zapcore.Core

	agentLevel, libraryLevel zapcore.Level
	console                  bool
}

func (c filteringCore) With(fields []zapcore.Field) zapcore.Core {
	c.Core = c.Core.With(replaceObjectsWithNames(fields))

	return c
}

func (c filteringCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}

	return checked
}

func (c filteringCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	minLevel, name := c.agentLevel, "policy-agent"
	if strings.HasPrefix(entry.Caller.Function, "k8s.io/") {
		minLevel, name = c.libraryLevel, "klog"
	}

	if entry.Level < minLevel {
		return nil
	}

	// The console encoder omits the column of an empty LoggerName.
	if entry.LoggerName == "" {
		entry.LoggerName = name
	}

	// The fields of a record of several lines, such as a diff, get a line of their own.
	if c.console && strings.Contains(entry.Message, "\n") && !strings.HasSuffix(entry.Message, "\n") {
		entry.Message += "\n"
	}

	return c.Core.Write(entry, replaceObjectsWithNames(fields))
}

// replaceObjectsWithNames replaces each Kubernetes object among fields, in place, with its name.
func replaceObjectsWithNames(fields []zapcore.Field) []zapcore.Field {
	for i, field := range fields {
		switch value := field.Interface.(type) {
		case runtime.Object:
			fields[i] = zap.Stringer(field.Key, objectName{value})
		case unstructured.Unstructured:
			fields[i] = zap.Stringer(field.Key, objectName{&value})
		case map[string]any:
			if _, isObject := value["metadata"]; isObject {
				fields[i] = zap.Stringer(field.Key, objectName{&unstructured.Unstructured{Object: value}})
			}
		}
	}

	return fields
}

type objectName struct{ object runtime.Object }

func (n objectName) String() string {
	named, err := meta.Accessor(n.object)
	if err != nil {
		return "<omitted>"
	}

	return klog.KObj(named).String()
}
