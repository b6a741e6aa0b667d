package ctl

import (
	"encoding/json"
	"strings"

	"github.com/kancilmq/kancil/internal/ctl/format"
)

const noAlarms = "Node {node} reported no alarms, local or clusterwide"

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func (a alarm) String() string {
	switch {
	case strings.HasPrefix(a.Resource, "disk"):
		return fill("Free disk space alarm on node {0}", a.Node)
	case a.Resource == "memory":
		return fill("Memory alarm on node {0}", a.Node)
	}
	return fill("Alarm on node {0}: {1}", a.Node, a.Resource)
}

// alarms returns those that a health check finds, and never nil.
func (c *call) alarms(check string) ([]alarm, error) {
	findings, err := c.probe(check)
	alarms := []alarm{}
	if findings != nil && (json.Unmarshal(findings["alarms"], &alarms) != nil || len(alarms) == 0) {
		// A failed check must not pass for want of details.
		alarms = []alarm{{c.broker.Node, findings.text("reason")}}
	}
	return alarms, err
}

func alarmCheck(check, passed string) func(*call) error {
	return func(c *call) error {
		alarms, err := c.alarms(check)
		switch {
		case err != nil:
			return err
		case len(alarms) == 0:
			return c.pass(passed)
		case c.has("silent"):
			return &failure{code: exitUnavailable}
		}
		return &failure{exitUnavailable, "Error:\n" + strings.Join(each(alarms, alarm.String), "\n")}
	}
}

func showAlarms(c *call) error {
	alarms, err := c.alarms("alarms")
	if err != nil {
		return err
	}
	if len(alarms) == 0 {
		c.succeed(fields{"alarms": format.JSON(alarms)}, c.expand(noAlarms))
		return nil
	}
	local, global := []string{}, []string{}
	for _, a := range alarms {
		if a.Node == c.broker.Node {
			local = append(local, a.String())
		} else {
			global = append(global, a.String())
		}
	}
	c.succeed(fields{
		"local": format.JSON(local), "global": format.JSON(global), "message": format.JSON(c.expand("Node {node} reported alarms")),
	}, each(alarms, alarm.String)...)
	return nil
}
