<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfwm4" version="1.0">
  <property name="general" type="empty">
    <property name="theme" type="string" value="Greybird"/>
    <property name="title_font" type="string" value="Inter Variable Semi-Bold 10"/>
    <property name="button_layout" type="string" value="O|HMC"/>
    <property name="workspace_count" type="int" value="1"/>
    <property name="placement_ratio" type="int" value="60"/>
    <!-- With no GPU, compositing costs processor time and bandwidth. -->
    <property name="use_compositing" type="bool" value="false"/>
  </property>
</channel>
